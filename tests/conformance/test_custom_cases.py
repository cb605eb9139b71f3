"""`shapes` and `data`: they detect defects that depend on size, and correct ports pass them."""

from types import SimpleNamespace

import pytest
from conformance.check_helpers import get_failing_report
from conformance.faulty_input_ports import make_port_with_reader
from conformance.faulty_ports import REFERENCE, Port
from helpers import HARD_TABLES_DIRECTORY, write_csv

from purelr import InputError
from purelr.conformance.custom_cases import read_user_table
from purelr.oracle import check


def read_without_thread_remainder(X, y, w):
    """From 500 cells on, give four threads m // 4 rows each, and drop the remainder."""
    if len(X) * len(X[0]) < 500:
        return X, y, w
    end = len(X) // 4 * 4
    return X[:end], y[:end], w[:end]


def test_shapes_divisible_by_thread_count_detect_dropped_remainder():
    port = make_port_with_reader(read_without_thread_remainder, "gradient")
    failures = get_failing_report(port, shapes=[(200, 3)], only="*/shape-*-dense*").failures
    assert {failure.name.split("-")[-1] for failure in failures} == {"short", "weighted"}
    assert "shapes=[(200, 3)]" in failures[0].rerun


@pytest.mark.slow
def test_shapes_detect_16_bit_row_index_in_sparse_path():
    def compute_scores(X, b, beta):
        is_sparse = sum(row.count(0) for row in X) > 0.9 * len(X) * len(beta)
        z = [b] * len(X)
        for i, row in enumerate(X):
            row_index = i % 2**16 if is_sparse else i
            z[row_index] += REFERENCE.compute_score(row, 0, beta)
        return z

    port = SimpleNamespace(predict=Port(compute_scores=compute_scores).predict)
    failures = get_failing_report(port, shapes=[(66_000, 2)], only="*/shape-*e").failures
    assert [failure.name for failure in failures] == ["predict/shape-66000x2-sparse"]


def test_shapes_correct_port_passes():
    report = check(Port(), shapes=[(1, 1), (90, 2), (1, 1)], only="*/shape-*")
    assert len(report.largest) == 11
    assert all(shape == {"rows": 90, "columns": 2} for shape in report.largest.values())
    assert "custom fit cases, which have no unique optimum" in report.summary


def test_shapes_too_wide_for_hessian_are_skipped_and_reported():
    report = check(Port(), shapes=[(2, 501)], only="[hp]*/shape-*")
    assert report.passed == 4
    assert report.skipped == 5
    assert list(report.largest) == ["predict"]
    assert "5 custom hessian cases, which would take too long" in report.summary
    with pytest.raises(InputError, match="too long"):
        check(Port(), shapes=[(2, 501)], only="hessian/shape-*")


@pytest.mark.parametrize(
    "shapes", [[(0, 5)], [(1_100_001, 1)], [(1, 140_001)], [(10**6, 21)], (200, 5), [(2.5, 1)]]
)
def test_shapes_invalid_raises_input_error(shapes):
    with pytest.raises(InputError, match=r"limits|pairs"):
        check(Port(), shapes=shapes)


def test_data_with_categorical_columns_is_encoded_as_in_fit(tmp_path):
    rows = [["ab"[i % 2], 1000 + i // 4, ["no", "yes"][i // 2 % 2]] for i in range(12)]
    path = write_csv(tmp_path / "t.csv", ["kind", "size", "y"], rows)
    received_tables = []

    def cost(X, y, b, beta):
        received_tables.append((X, y))
        return REFERENCE.cost(X, y, b, beta, l2=0, weights=[1] * len(y))

    assert check(SimpleNamespace(cost=cost), data=path, only="*/data").passed == 1
    expected_X = [[i % 2, 1000 + i // 4] for i in range(12)]
    assert received_tables == [(expected_X, [0, 0, 1, 1] * 3)]
    assert check(Port(), data=path, only="*/data*").passed == 24


def test_data_with_three_classes_uses_softmax_operations(tmp_path):
    path = write_csv(tmp_path / "t.csv", ["x", "y"], [[i / 7, "abc"[i % 3]] for i in range(12)])
    report = check(Port(), data=path, only="*/data")
    assert report.passed == 4
    assert all(operation.startswith("softmax_") for operation in report.largest)

    report = check(SimpleNamespace(cost=REFERENCE.cost), data=path, only="*/plain")
    assert "your table, because the port has no operation for 3 classes" in report.summary


def test_data_separable_is_fitted_only_with_penalty():
    report = check(Port(), data=HARD_TABLES_DIRECTORY / "complete_separation.csv", only="fit/data*")
    assert report.passed == 1
    assert "3 custom fit cases, which have no unique" in report.summary


@pytest.mark.parametrize(
    "cell, message, suggestions", [("", "missing", [{"drop_missing": True}]), (1e30, "rescale", [])]
)
def test_data_invalid_raises_input_error(tmp_path, cell, message, suggestions):
    path = write_csv(tmp_path / "t.csv", ["x", "y"], [[0.5, 0], [cell, 1], [2.5, 1]])
    with pytest.raises(InputError, match=message) as error:
        check(Port(), data=path)
    assert error.value.remedies == suggestions


def test_data_as_pair_or_with_reading_options_gives_same_table(write_file):
    X = [[0.5], [1.5], [-2.0]]
    y = ["no", "yes", "no"]
    path = write_file("sick;x\nno;0,5\nyes;1,5\nyes;\nno;-2\n")
    table = read_user_table((X, y))
    assert (table.X, table.y) == (((0.5,), (1.5,), (-2.0,)), [0, 1, 0])
    assert read_user_table(path, label="sick", decimal="comma", drop_missing=True) == table
    assert check(Port(), data=(X, y), only="cost/data").passed == 1
    with pytest.raises(TypeError, match="'lable'"):
        check(Port(), data=path, lable="sick")
