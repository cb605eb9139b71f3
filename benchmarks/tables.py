"""Seeded generators of benchmark tables, with correlated, unscaled columns as in real data."""

import math
import random

# The row and feature counts of `write_difficult_csv`, by variant.
DIFFICULT_SHAPES = {"conflict": (300, 200), "genes": (100, 5000)}
DEFAULT_DIFFICULT_SHAPE = (1000, 120)
# The significant digits that `write_difficult_csv` writes, by variant.
SIGNIFICANT_DIGITS = {"derived": 15, "conflict": 3, "clean": 6}
DEFAULT_SIGNIFICANT_DIGITS = 10
CLUSTER_SIZE = 10


def sample_label(rng, z):
    """Return 1 with the probability whose log-odds are `z`, and otherwise 0."""
    return int(rng.random() < 1 / (1 + math.exp(-z)))


def generate_dense_rows(row_count, feature_count, variant="ordinary", seed=0):
    """Yield `row_count` rows of `feature_count` features, followed by the label.

    Adjacent columns have a correlation of 0.7, and the scales span six orders of magnitude.
    `variant` is one of:

    ordinary      the labels follow a logistic model
    separated     the features together separate the classes
    classes       there are four classes
    flag          the last feature is a rare indicator that occurs only in class 1
    collinear     the last feature is the sum of the first two
    categorical   the first three features have 4, 12 and 40 levels
    missing       5% of the feature values are None
    clustered     the last feature identifies a cluster of CLUSTER_SIZE rows
    """
    rng = random.Random(seed)
    scales = [10 ** rng.uniform(-2, 4) for _ in range(feature_count)]
    offsets = [rng.uniform(-1, 5) for _ in range(feature_count)]
    coefficients = [rng.gauss(0, 1.5 / math.sqrt(feature_count)) for _ in range(feature_count)]
    for row_index in range(row_count):
        # This is an AR(1) sequence with unit variance, since 0.7² + 0.51 = 1.
        latent_values = [rng.gauss(0, 1)]
        while len(latent_values) < feature_count:
            latent_values.append(0.7 * latent_values[-1] + math.sqrt(0.51) * rng.gauss(0, 1))
        row = [
            float(f"{(value + offset) * scale:.6g}")
            for value, offset, scale in zip(latent_values, offsets, scales)
        ]
        z = sum(value * b for value, b in zip(latent_values, coefficients)) - 0.5
        label = int(z > 0) if variant == "separated" else sample_label(rng, z)

        if variant == "classes":
            label += 2 * sample_label(rng, latent_values[0] - latent_values[-1])
        elif variant == "flag":
            row[-1] = int(label == 1 and rng.random() < 0.02)
        elif variant == "collinear":
            row[-1] = row[0] + row[1]
        elif variant == "categorical":
            row[:3] = [f"level{rng.randrange(level_count)}" for level_count in (4, 12, 40)]
        elif variant == "missing":
            row = [None if rng.random() < 0.05 else value for value in row]
        elif variant == "clustered":
            row[-1] = row_index // CLUSTER_SIZE
        yield [*row, label]


def write_dense_csv(path, row_count, feature_count, variant="ordinary", seed=0):
    """Write a header and the rows of `generate_dense_rows` to `path`."""
    with open(path, "w") as file:
        print(*(f"x{j + 1}" for j in range(feature_count)), "y", sep=",", file=file)
        for row in generate_dense_rows(row_count, feature_count, variant, seed):
            print(*("NA" if cell is None else cell for cell in row), sep=",", file=file)


def write_sparse_libsvm(path, row_count, feature_count, max_row_entries=30, seed=0):
    """Write LIBSVM rows to `path`. As with word counts, most features are rare."""
    rng = random.Random(seed)
    coefficients = [rng.gauss(0, 1) for _ in range(feature_count + 1)]
    with open(path, "w") as file:
        for _ in range(row_count):
            indices = sorted({round(feature_count ** rng.random()) for _ in range(max_row_entries)})
            row = {j: round(rng.uniform(0.05, 1), 4) for j in indices}
            label = sample_label(rng, sum(coefficients[j] * x for j, x in row.items()))
            print(2 * label - 1, *(f"{j}:{x}" for j, x in row.items()), file=file)


def write_difficult_csv(path, variant, seed=0):
    """Write a realistic table that is difficult for a solver to `path`. `variant` is one of:

    clean      the baseline, with no difficulty
    sentinel   a few cells contain 999999999 as a code for a missing value
    derived    the last feature is the mean of the first three
    conflict   the classes are separable, except that one row is repeated with the other label
    genes      counts, with far more features than rows
    """
    rng = random.Random(seed)
    row_count, feature_count = DIFFICULT_SHAPES.get(variant, DEFAULT_DIFFICULT_SHAPE)
    X = [[rng.gauss(0, 1) for _ in range(feature_count)] for _ in range(row_count)]
    y = [sample_label(rng, row[0]) for row in X]

    if variant == "sentinel":
        X = [[999999999 if rng.random() < 0.002 else x for x in row] for row in X]
    elif variant == "derived":
        X = [[*row[:-1], sum(row[:3]) / 3] for row in X]
    elif variant == "conflict":
        X[1] = X[0]
        y[1] = 1 - y[0]
    elif variant == "genes":
        log_means = [rng.gauss(4, 2) for _ in range(feature_count)]
        X = [[round(math.exp(mean + 0.6 * x)) for mean, x in zip(log_means, row)] for row in X]

    digit_count = SIGNIFICANT_DIGITS.get(variant, DEFAULT_SIGNIFICANT_DIGITS)
    with open(path, "w") as file:
        print(*(f"x{j}" for j in range(feature_count)), "y", sep=",", file=file)
        for row, label in zip(X, y):
            print(*(f"{x:.{digit_count}g}" for x in row), label, sep=",", file=file)
