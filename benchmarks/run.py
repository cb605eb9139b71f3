"""Time purelr and other libraries as complete processes, and print a Markdown table.

    python benchmarks/run.py [TEXT ...] [--rounds N] [--limit FILE] [--also PYTHON ...]

By default, it runs every job and then in_process.py, in about eight minutes. TEXT selects the jobs
whose title contains it (put `--` before a TEXT such as --tests). The commands of a job run
alternately, and the median is reported. `purelr verify` checks the coefficients of the other
libraries, except on the largest tables.

It requires the `peers` extra, GNU time, liblinear-train, and Rscript with MASS, glmnet and brglm2.
--limit names a minimal pure-Python program that fits a clean CSV file with no validation. Its time
is a lower bound for the interpreter. It is omitted if the file does not exist.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import in_process
import tables

ROOT = Path(__file__).resolve().parent.parent
DIGITS_PATH = ROOT / "data/digits.txt"
TABLE_SEED = 1
SPARSE_FLAGS = ("--C", "1", "--no-intercept")  # LIBLINEAR's default objective
MIN_JOB_SECONDS = 1.5  # A short job runs more rounds, because its times vary more.
MAX_VERIFIED_BYTES = 2_500_000  # On a larger file, `verify` would take longer than the job.

# The names of two baselines in the output.
LOWER_BOUND_NAME = "minimal Python"
PURELR_FIT_NAME = "purelr `fit`"

# The commands run with bytecode caching, as they do for users.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
}

R_GLM_SCRIPT = """d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
b <- sprintf("%.17g", coef(glm(reformulate(".", tail(names(d), 1)), binomial, d)))
cat('{"intercept":', b[1], ', "coefficients": [', paste(b[-1], collapse = ","), "]}")"""
R_READ_SCRIPT = "d <- read.csv(commandArgs(TRUE)[1]); x <- as.matrix(d[-ncol(d)]); "
R_SCRIPTS_BY_FLAGS = {  # the R equivalent of `purelr fit` with these flags
    "--formula y~x1*x2+I(x3^2)": "summary(glm(y ~ x1*x2 + I(x3^2), binomial, d))",
    "--standardize --l1 0.01": 'coef(glmnet::glmnet(x, d$y, "binomial", lambda=.01, thresh=1e-14))',
    "--standardize --l1 cv": 'glmnet::cv.glmnet(x, d$y, family="binomial", nfolds=5)',
    "--standardize --l2 cv": 'glmnet::cv.glmnet(x, d$y, family="binomial", nfolds=5, alpha=0)',
    "--tests": 'drop1(glm(y ~ ., binomial, d), test="LRT")',
    "--profile": "confint(glm(y ~ ., binomial, d))",
    "--firth": "summary(glm(y ~ ., binomial, d, method=brglm2::brglmFit, type='AS_mean'))",
}


class Job(NamedTuple):
    """A purelr command, and the commands with which it is compared."""

    title: str
    arguments: list  # purelr's arguments
    baselines: dict  # the other commands, by name
    expected_status: int = 0  # purelr's exit status
    verify_arguments: tuple = ()  # the data and flags for `verify`, if baselines print coefficients


class Workspace:
    """The temporary files of a benchmark run.

    The `get_…_path` methods only register a file. It is created when a command first needs it.
    """

    def __init__(self, directory):
        self.directory = directory
        self.stdout_path = directory / "stdout"
        self.liblinear_model_path = directory / "liblinear"
        self.export_path = directory / "scorer.c"
        self.imported_model_path = directory / "imported.json"
        self._writers = {}

    def register_file(self, name, write):
        """Return the path of the file `name`, which `write(path)` will create on demand."""
        path = self.directory / name
        self._writers.setdefault(path, write)
        return path

    def create_inputs(self, command):
        """Create each registered file in `command` that does not exist yet."""
        for argument in command:
            if argument in self._writers and not argument.exists():
                self._writers[argument](argument)

    def get_dense_path(self, row_count, feature_count, variant="ordinary"):
        """Return the path of a dense table of `row_count` × `feature_count`."""
        return self.register_file(
            f"{variant}-{row_count}-{feature_count}.csv",
            lambda path: tables.write_dense_csv(
                path, row_count, feature_count, variant, seed=TABLE_SEED
            ),
        )

    def get_sparse_path(self, row_count, feature_count):
        """Return the path of a LIBSVM table of `row_count` × `feature_count`."""
        return self.register_file(
            f"{row_count}-{feature_count}.svm",
            lambda path: tables.write_sparse_libsvm(
                path, row_count, feature_count, seed=TABLE_SEED
            ),
        )

    def get_difficult_path(self, variant):
        """Return the path of the table that `tables.write_difficult_csv` writes for `variant`."""
        return self.register_file(
            f"{variant}.csv",
            lambda path: tables.write_difficult_csv(path, variant, seed=TABLE_SEED),
        )

    def get_model_path(self, table_path, *flags):
        """Return the path of the model that is fitted to `table_path` with `flags`."""

        def write_model(path):
            self.create_inputs([table_path])
            command = make_purelr_command("fit", table_path, *flags, "--out", path)
            measure_command(command, self.stdout_path)

        return self.register_file(f"{table_path.stem}.json", write_model)

    def get_coefficients_path(self, model_path):
        """Return the path of a coefficient file, for `import`, of the model at `model_path`."""

        def write_coefficients(path):
            self.create_inputs([model_path])
            measure_command(make_purelr_command("show", model_path, "--json"), path)
            model = json.loads(path.read_text())
            path.write_text(json.dumps({key: model[key] for key in ("intercept", "coefficients")}))

        return self.register_file(f"{model_path.stem}-coefficients.json", write_coefficients)

    def get_predictions_path(self, model_path, table_path):
        """Return the path of the predictions of `model_path` for `table_path`."""

        def write_predictions(path):
            self.create_inputs([model_path, table_path])
            command = make_purelr_command("predict", model_path, table_path, "--out", path)
            measure_command(command, self.stdout_path)

        return self.register_file(f"{table_path.stem}-predictions.csv", write_predictions)


def make_purelr_command(*arguments, python=sys.executable):
    """Return the command that runs purelr with `arguments` on the interpreter `python`."""
    return [python, "-m", "purelr", *arguments]


def make_peer_command(*arguments):
    """Return the command that runs peers.py with `arguments`."""
    return [sys.executable, ROOT / "benchmarks/peers.py", *arguments]


# Defining the jobs


def make_dense_fit_job(title, path, lower_bound_script=None):
    """Return the job that fits the CSV file at `path` with no penalty."""
    baselines = {
        "R": ["Rscript", "-e", R_GLM_SCRIPT, path],
        "statsmodels": make_peer_command("statsmodels", path),
        "scikit-learn": make_peer_command("sklearn", path),
    }
    if lower_bound_script and lower_bound_script.exists():
        baselines[LOWER_BOUND_NAME] = [sys.executable, lower_bound_script, path]
    return Job(f"`fit`, {title}", ["fit", path], baselines, verify_arguments=(path,))


def make_sparse_fit_job(workspace, row_count, feature_count):
    """Return the job that fits a LIBSVM file of `row_count` × `feature_count`."""
    path = workspace.get_sparse_path(row_count, feature_count)
    liblinear_flags = ["-q", "-s", "0", "-e", "1e-9"]
    baselines = {
        "LIBLINEAR": ["liblinear-train", *liblinear_flags, path, workspace.liblinear_model_path],
        "scikit-learn": make_peer_command("sklearn_sparse", path, "1"),
    }
    title = f"`fit`, sparse, {row_count:,} × {feature_count:,}"
    arguments = (path, *SPARSE_FLAGS)
    return Job(title, ["fit", *arguments], baselines, verify_arguments=arguments)


def generate_option_jobs(workspace, row_count, feature_count):
    """Yield a job for each of the main options of `fit`, on `row_count` × `feature_count`."""
    shape = f"{row_count:,} × {feature_count}"
    path = workspace.get_dense_path(row_count, feature_count)
    for flags, r_script in R_SCRIPTS_BY_FLAGS.items():
        arguments = ["fit", path, *flags.split()]
        baselines = {"R": ["Rscript", "-e", R_READ_SCRIPT + r_script, path]}
        if flags.endswith("--l2 cv"):  # This is one of the options that use worker processes.
            baselines["`--jobs 1`"] = make_purelr_command(*arguments, "--jobs", "1")
        yield Job(f"`{flags}`, {shape}", arguments, baselines)

    path = workspace.get_dense_path(row_count, feature_count, "classes")
    baselines = {"statsmodels": make_peer_command("softmax", path)}
    yield Job(f"`--multiclass`, 4 classes, {shape}", ["fit", path, "--multiclass"], baselines)


def generate_main_jobs(workspace, lower_bound_script):
    """Yield the jobs for `digits` and for typical fits, with their files in `workspace`."""
    baselines = {
        "NumPy, as in the tutorial": make_peer_command("numpy_digits", DIGITS_PATH, "loops"),
        "NumPy": make_peer_command("numpy_digits", DIGITS_PATH),
    }
    yield Job("`digits`", ["digits"], baselines)
    sklearn_command = make_peer_command("sklearn_digits", DIGITS_PATH, "0123456789", 0.01)
    yield Job(
        "`digits --multiclass`", ["digits", "--multiclass"], {"scikit-learn": sklearn_command}
    )

    for row_count, feature_count in ((1000, 10), (10_000, 20), (100_000, 20)):
        path = workspace.get_dense_path(row_count, feature_count)
        yield make_dense_fit_job(f"{row_count:,} × {feature_count}", path, lower_bound_script)
    yield make_sparse_fit_job(workspace, 10_000, 50_000)
    yield from generate_option_jobs(workspace, 10_000, 20)

    path = workspace.get_dense_path(1000, 100)
    baselines = {PURELR_FIT_NAME: make_purelr_command("fit", path)}
    yield Job("`--tests`, 1,000 × 100", ["fit", path, "--tests"], baselines)


def generate_extra_fit_jobs(workspace):
    """Yield jobs that fit smaller and categorical tables, with their files in `workspace`."""
    baselines = {"scikit-learn": make_peer_command("sklearn_digits", DIGITS_PATH, "01", 0.001)}
    yield Job("`digits --l2 0.001`", ["digits", "--l2", "0.001"], baselines)

    path = workspace.get_dense_path(10_000, 20, "categorical")
    yield make_dense_fit_job("10,000 × 20, 56 levels", path)._replace(verify_arguments=())

    yield make_sparse_fit_job(workspace, 1000, 5000)


def generate_feature_jobs(workspace, row_count):
    """Yield jobs that compare a feature with a plain fit, on `row_count` rows of 10 features."""
    shape = f"{row_count:,} × 10"
    path = workspace.get_dense_path(row_count, 10)
    model_path = workspace.get_model_path(path)
    coefficients_path = workspace.get_coefficients_path(model_path)
    clustered_path = workspace.get_dense_path(row_count, 11, "clustered")
    missing_path = workspace.get_dense_path(row_count, 10, "missing")
    arguments_by_title = {
        "--cross-validate": ["fit", path, "--cross-validate"],
        "--threshold f1": ["fit", path, "--threshold", "f1"],
        "--impute": ["fit", missing_path, "--impute"],
        "--cluster": ["fit", clustered_path, "--cluster", "x11"],
        "evaluate": ["evaluate", model_path, path],
        "import": ["import", coefficients_path, path, "--out", workspace.imported_model_path],
    }
    baselines = {PURELR_FIT_NAME: make_purelr_command("fit", path)}
    for title, arguments in arguments_by_title.items():
        yield Job(f"`{title}`, {shape}", arguments, baselines)


def generate_difficult_fit_jobs(workspace):
    """Yield jobs that fit ill-conditioned or ill-posed tables, with their files in `workspace`."""
    clean_path = workspace.get_difficult_path("clean")
    baselines = {"purelr `fit`, clean table": make_purelr_command("fit", clean_path)}
    for variant, status in (("sentinel", 0), ("derived", 1), ("conflict", 1), ("genes", 0)):
        arguments = ["fit", workspace.get_difficult_path(variant)]
        if variant == "genes":
            arguments += ["--C", "1"]
        yield Job(f"difficult, {variant}", arguments, baselines, expected_status=status)

    baselines = {PURELR_FIT_NAME: make_purelr_command("fit", workspace.get_dense_path(10_000, 20))}
    causes = {"flag": "a rare flag", "separated": "all 20", "collinear": "a sum"}
    for variant, cause in causes.items():
        arguments = ["fit", workspace.get_dense_path(10_000, 20, variant)]
        yield Job(f"no optimum, {cause}", arguments, baselines, expected_status=1)


def generate_verify_jobs(workspace):
    """Yield the jobs for `verify` and `check`, with their files in `workspace`."""
    sparse_path = workspace.get_sparse_path(1000, 5000)
    tables_and_flags = {
        "sparse, 1,000 × 5,000": (sparse_path, SPARSE_FLAGS),
        "10,000 × 20": (workspace.get_dense_path(10_000, 20), ()),
        "100,000 × 20": (workspace.get_dense_path(100_000, 20), ()),
    }
    for title, (path, flags) in tables_and_flags.items():
        arguments = ["verify", workspace.get_model_path(path, *flags), path]
        baselines = {PURELR_FIT_NAME: make_purelr_command("fit", path, *flags)}
        yield Job(f"`verify`, {title}", arguments, baselines)

    port_command = [sys.executable, ROOT / "examples/numpy_port.py"]
    yield Job("`check --quick`", ["check", "--quick", "--", *port_command], baselines={})


def generate_prediction_jobs(workspace):
    """Yield the jobs for `predict`, `compare`, `export` and `show`, with files in `workspace`."""
    dense_path = workspace.get_dense_path(1000, 10)
    dense_model_path = workspace.get_model_path(dense_path)
    sparse_path = workspace.get_sparse_path(10_000, 50_000)
    sparse_model_path = workspace.get_model_path(sparse_path, *SPARSE_FLAGS)

    for row_count in (10_000, 100_000):
        path = workspace.get_dense_path(row_count, 10)
        baselines = {"parsing": make_peer_command("parse_only", path)}
        yield Job(f"`predict`, {row_count:,} × 10", ["predict", dense_model_path, path], baselines)

    for title, model_path, path in (
        ("1,000 × 10", dense_model_path, dense_path),
        ("100,000 × 10", dense_model_path, workspace.get_dense_path(100_000, 10)),
        ("sparse, 10,000 × 50,000", sparse_model_path, sparse_path),
    ):
        arguments = ["compare", model_path, path, workspace.get_predictions_path(model_path, path)]
        baselines = {"purelr `predict`": make_purelr_command("predict", model_path, path)}
        yield Job(f"`compare`, {title}", arguments, baselines)

    for term_count, model_path in ((10, dense_model_path), (50_000, sparse_model_path)):
        arguments = ["export", model_path, workspace.export_path]
        yield Job(f"`export`, {term_count:,} terms", arguments, baselines={})
        yield Job(f"`show`, {term_count:,} terms", ["show", model_path], baselines={})


# Running the jobs


def measure_command(command, stdout_path, expected_status=0):
    """Run `command` with its output in `stdout_path`. Return its seconds and peak megabytes."""
    timed_command = ["time", "-f", "%M", *map(str, command)]  # %M is the peak memory in kilobytes.
    with open(stdout_path, "w") as stdout:
        start_time = time.perf_counter()
        process = subprocess.run(
            timed_command, stdout=stdout, stderr=subprocess.PIPE, cwd=ROOT, env=ENVIRONMENT
        )
        seconds = time.perf_counter() - start_time
    if process.returncode != expected_status:
        sys.exit(f"{command} failed:\n{process.stderr.decode()}")
    peak_kilobytes = int(process.stderr.split()[-1])
    return seconds, peak_kilobytes / 1024


def measure_distance(baseline_name, workspace, verify_arguments):
    """Return the distance from the optimum of the coefficients that `baseline_name` just wrote."""
    output_path = workspace.stdout_path
    # Two baselines do not print JSON, so their output is converted.
    if baseline_name == "LIBLINEAR":
        lines = workspace.liblinear_model_path.read_text().splitlines()
        coefficients = list(map(float, lines[lines.index("w") + 1 :]))
        output_path.write_text(json.dumps({"intercept": 0, "coefficients": coefficients}))
    elif baseline_name == LOWER_BOUND_NAME:
        intercept, *coefficients = map(float, output_path.read_text().split())
        output_path.write_text(json.dumps({"intercept": intercept, "coefficients": coefficients}))
    command = make_purelr_command("verify", "--json", output_path, *verify_arguments)
    process = subprocess.run(command, stdout=subprocess.PIPE, cwd=ROOT, check=False)
    return json.loads(process.stdout)["distance"]


def should_verify(job):
    """Return whether the baselines of `job` print coefficients, for a small enough table."""
    if not job.verify_arguments:
        return False
    return job.verify_arguments[0].stat().st_size <= MAX_VERIFIED_BYTES


def run_job(job, workspace, round_count, other_pythons):
    """Time each command of `job` at least `round_count` times, and print one row for each."""
    commands = {"purelr": make_purelr_command(*job.arguments)}
    for python in other_pythons:
        commands[f"purelr, {Path(python).name}"] = make_purelr_command(
            *job.arguments, python=python
        )
    commands.update(job.baselines)

    times = {name: [] for name in commands}
    peak_memories = {name: [] for name in commands}
    distances = {}
    for command in commands.values():
        workspace.create_inputs(command)
    # The first round also warms the caches, which does not affect the median of three or more.
    while len(times["purelr"]) < round_count or sum(map(sum, times.values())) < MIN_JOB_SECONDS:
        for name, command in commands.items():
            is_baseline = name in job.baselines
            expected_status = 0 if is_baseline else job.expected_status
            seconds, megabytes = measure_command(command, workspace.stdout_path, expected_status)
            times[name].append(seconds)
            peak_memories[name].append(megabytes)
            if is_baseline and name not in distances and should_verify(job):
                distances[name] = measure_distance(name, workspace, job.verify_arguments)

    purelr_seconds = statistics.median(times["purelr"])
    for name in commands:
        seconds = statistics.median(times[name])
        cells = [
            job.title if name == "purelr" else "",
            name,
            f"{seconds:.3f}",
            f"{statistics.median(peak_memories[name]):.0f}",
            f"{purelr_seconds / seconds:.2f}",
            f"{distances[name]:.0e}" if name in distances else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("text", nargs="*", help="run the jobs whose title contains any of these")
    parser.add_argument(
        "--rounds", type=int, default=3, help="the minimum number of runs per command"
    )
    parser.add_argument(
        "--limit",
        type=Path,
        help="the minimal pure-Python program whose time is the lower bound",
    )
    parser.add_argument("--also", nargs="*", default=[], help="other interpreters to run purelr on")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    print("| job | program | seconds | MB | purelr / program | distance |")
    print("| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory))
        lower_bound_script = arguments.limit.resolve() if arguments.limit else None
        jobs = list(generate_main_jobs(workspace, lower_bound_script))
        jobs += generate_extra_fit_jobs(workspace)
        jobs += generate_feature_jobs(workspace, row_count=5000)
        jobs += generate_feature_jobs(workspace, row_count=50_000)
        jobs += generate_difficult_fit_jobs(workspace)
        jobs += generate_verify_jobs(workspace)
        jobs += generate_prediction_jobs(workspace)
        for job in jobs:
            if not arguments.text or any(text in job.title for text in arguments.text):
                run_job(job, workspace, arguments.rounds, other_pythons=arguments.also)
    if not arguments.text:
        print()
        in_process.main()


if __name__ == "__main__":
    main()
