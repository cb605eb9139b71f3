"""The benchmark jobs in other libraries, written as their users would write them.

    python benchmarks/peers.py JOB ARGUMENT...

JOB is a key of JOBS. Each job imports only what it needs, because imports are part of its time.
The binary fits print their coefficients as JSON, for `purelr verify`.
"""

import sys

PIXEL_COUNT = 1024  # per image
TRAINING_IMAGES_PER_DIGIT = 151  # The later images of each digit are the test set.


def print_coefficients(intercept, coefficients):
    """Print `intercept` and `coefficients` in the format that `purelr verify` reads."""
    import json

    result = {"intercept": float(intercept), "coefficients": list(map(float, coefficients))}
    print(json.dumps(result))


def read_data_frame(path):
    """Return the dummy-coded features and the boolean labels of the CSV file at `path`."""
    import pandas as pd

    table = pd.read_csv(path)
    y = table.pop(table.columns[-1])
    return pd.get_dummies(table, drop_first=True, dtype=float), y == y.max()


def fit_statsmodels(path):
    """Fit the CSV file at `path` with statsmodels."""
    from statsmodels.discrete.discrete_model import Logit

    X, y = read_data_frame(path)
    result = Logit(y.astype(float), X.assign(const=1.0)).fit(disp=0)
    *coefficients, intercept = result.params
    print_coefficients(intercept, coefficients)


def fit_sklearn(path):
    """Fit the CSV file at `path` with scikit-learn."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-8)
    model.fit(*read_data_frame(path))
    print_coefficients(model.intercept_[0], model.coef_[0])


def fit_sklearn_sparse(path, inverse_penalty):
    """Fit the LIBSVM file at `path` with scikit-learn. `inverse_penalty` is LIBLINEAR's C."""
    from sklearn.datasets import load_svmlight_file
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(
        alpha=1 / float(inverse_penalty), solver="newton-cg", tol=1e-10, fit_intercept=False
    )
    model.fit(*load_svmlight_file(path))
    print_coefficients(0, model.coef_[0])


def decode_images(images, use_loops):
    """Return X and y for `images`, which are pairs of a label and a hexadecimal bitmap.

    If `use_loops` is true, X is filled one pixel at a time, as in the tutorial.
    """
    import numpy as np

    if use_loops:
        X = np.zeros((len(images), PIXEL_COUNT))
        for i, (_, bitmap) in enumerate(images):
            for j, bit in enumerate(f"{int(bitmap, 16):01024b}"):
                X[i, j] = int(bit)
    else:
        packed_bytes = bytes.fromhex("".join(bitmap for _, bitmap in images))
        bits = np.unpackbits(np.frombuffer(packed_bytes, np.uint8))
        X = bits.reshape(-1, PIXEL_COUNT).astype(float)
    return X, np.array([label for label, _ in images])


def load_digits(path, labels, use_loops=False):
    """Return the training (X, y) and the test (X, y) of the images in `path` that have `labels`."""
    training_images = []
    test_images = []
    image_counts = dict.fromkeys(labels, 0)
    with open(path) as file:
        for label, bitmap in map(str.split, file):
            if label not in image_counts:
                continue
            if image_counts[label] < TRAINING_IMAGES_PER_DIGIT:
                training_images.append((int(label), bitmap))
            else:
                test_images.append((int(label), bitmap))
            image_counts[label] += 1
    return decode_images(training_images, use_loops), decode_images(test_images, use_loops)


def fit_numpy_digits(path, decoding="vectorized"):
    """Run the tutorial's gradient ascent on `path`. `decoding` is "vectorized" or "loops"."""
    import numpy as np

    (X, y), (X_test, y_test) = load_digits(path, "01", use_loops=decoding == "loops")
    theta = np.ones(PIXEL_COUNT)
    with np.errstate(over="ignore"):
        for _ in range(10):
            theta += 0.07 * X.T @ (y - 1 / (1 + np.exp(-X @ theta)))
    print(np.mean((X_test @ theta > 0) != y_test))


def fit_sklearn_digits(path, labels, l2):
    """Fit the images in `path` that have `labels`, with the penalty `l2`. Print the error rate."""
    from sklearn.linear_model import LogisticRegression

    (X, y), (X_test, y_test) = load_digits(path, labels)
    model = LogisticRegression(alpha=float(l2) * len(y), solver="newton-cg", tol=1e-10)
    print(1 - model.fit(X, y).score(X_test, y_test))


def fit_statsmodels_multiclass(path):
    """Fit a multinomial model to the CSV file at `path`, and print its standard errors."""
    import pandas as pd
    from statsmodels.discrete.discrete_model import MNLogit

    table = pd.read_csv(path)
    y = table.pop("y")
    print(MNLogit(y, table.assign(const=1.0)).fit(disp=0).bse)


def parse_csv(path):
    """Convert every cell of `path` to a float. This is a lower bound on the time of `predict`."""
    import csv

    with open(path, newline="") as file:
        rows = csv.reader(file)
        next(rows)
        for row in rows:
            list(map(float, row))


JOBS = {
    "statsmodels": fit_statsmodels,
    "sklearn": fit_sklearn,
    "sklearn_sparse": fit_sklearn_sparse,
    "numpy_digits": fit_numpy_digits,
    "sklearn_digits": fit_sklearn_digits,
    "softmax": fit_statsmodels_multiclass,
    "parse_only": parse_csv,
}

if __name__ == "__main__":
    job_name, *job_arguments = sys.argv[1:]
    JOBS[job_name](*job_arguments)
