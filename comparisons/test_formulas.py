"""Formulas against R's model.matrix: the same columns, in the same order, with the same names."""

import csv
import json
import random
import subprocess

import pytest
from reading import read_dataset

from purelr.linalg.columns import to_dense

SCRIPT = """
files <- commandArgs(TRUE)
data <- read.csv(files[1])
coded <- lapply(readLines(files[2]), function(text) {
  frame <- model.frame(as.formula(text), data)
  X <- model.matrix(terms(frame), frame)
  labels <- attr(terms(frame), "term.labels")
  list(
    names = as.character(colnames(X)), columns = t(X), offsets = as.numeric(model.offset(frame)),
    droppable = as.character(if (length(labels)) drop.scope(terms(frame)))
  )
})
cat(jsonlite::toJSON(coded, digits = NA))
"""
HANDWRITTEN_RIGHT_SIDES = [
    ".", ".^2", ". - g + g:a", "(. - h)*h - 1", "1", "0 + g", "-1 + a:g + h", "a + -1", "g - 0",
    "0 + g + 1", "g:h", "0 + g:h", "a:g + a:h", "g:h + g:k", "g/h/a", "(g + h)/a", "g/(h + a)",
    "g*h*k - g:h", "(a + g + h + k)^3", "a:(g + h)^2", "b + a:b + a", "k:h + h + g:k",
    "log(a)*g + I(Sepal.Length^2) + sqrt(a):exp(b)", "I(-a^2 + 2^-b/3 * (a - 1)) + abs(b)",
    "I(a/b/2 - 1 - a) + I(2^a^0.5)", "log10(a) + log2(a) + log1p(a) + expm1(b) + sin(b):cos(a)",
    "factor(n)*a", "0 + I(a > 2)*g", "g + offset(log(a)) + offset(b)", ". + offset(b)",
]  # fmt: skip


def generate_right_side(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(["a", "b", "g", "h", "k", "log(a)", "factor(n)"])
    left = generate_right_side(rng, depth - 1)
    right = generate_right_side(rng, depth - 1)
    template = rng.choice(
        ["{} + {}", "{} + {}", "({})*({})", "({}):({})", "({} + {})^2", "({})/({})"]
    )
    return template.format(left, right)


def generate_formulas():
    rng = random.Random(0)
    suffixes = ["", "", " - 1", " - g", " - a - h + 0", " - g:h"]
    generated = [generate_right_side(rng, 3) + rng.choice(suffixes) for _ in range(300)]
    return [f"y ~ {side}" for side in HANDWRITTEN_RIGHT_SIDES + generated]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rng = random.Random(1)
    path = tmp_path_factory.mktemp("formulas") / "table.csv"
    with open(path, "w", newline="") as file:
        csv.writer(file).writerow(["a", "g", "b", "h", "y", "k", "n", "Sepal.Length"])
        for i in range(24):
            a = rng.uniform(1, 4)
            b = rng.gauss(0, 1)
            length = rng.random()
            g = "uvw"[i % 3]
            h = rng.choice("pq")
            k = rng.choice("rst")
            csv.writer(file).writerow([a, g, b, h, i % 2, k, rng.choice([2, 10]), length])
    return path


def to_purelr_name(r_name):
    return r_name.replace("factor(n)", "n")


def test_design_matrix_matches_r_model_matrix(table):
    texts = generate_formulas()
    (table.parent / "formulas").write_text("\n".join(texts) + "\n")
    (table.parent / "code.R").write_text(SCRIPT)
    command = ["Rscript", "code.R", table.name, "formulas"]
    r_results = json.loads(subprocess.check_output(command, cwd=table.parent))
    assert len(r_results) == len(texts)
    for text, expected in zip(texts, r_results):
        data = read_dataset(table, formula=text)
        names = [name.replace("=", "") for name in data.encoder.term_names]
        columns = [list(to_dense(column, 24)) for column in data.objective.columns]
        if data.objective.has_intercept:
            names = ["(Intercept)", *names]
            columns = [[1] * 24, *columns]
        assert names == list(map(to_purelr_name, expected["names"])), text
        assert columns == [pytest.approx(column, rel=1e-13) for column in expected["columns"]], text
        assert list(data.objective.offsets or ()) == pytest.approx(
            expected["offsets"], rel=1e-13
        ), text
        droppable = list(data.encoder.get_droppable_effects())
        assert droppable == list(map(to_purelr_name, expected["droppable"])), text
