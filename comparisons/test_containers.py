"""tests/test_entry_point_consistency.py, repeated with pandas, polars, Arrow and scipy.sparse."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from entry_points import generate_case, get_flat_log_odds, try_fit
from helpers import FAULTS_DIRECTORY
from scipy import sparse

import purelr


def generate_containers(case):
    frame = pd.DataFrame(case.columns)
    yield "pandas", frame, {}
    yield "nullable", frame.convert_dtypes(), {}
    yield "pandas on Arrow", frame.convert_dtypes(dtype_backend="pyarrow"), {}
    yield "record array", frame.to_records(index=False), {}
    yield "polars", pl.DataFrame(case.columns, strict=False), {}
    yield "Arrow", pa.Table.from_pandas(frame.set_axis(frame.index * 3 % 1001)), {}
    yield "object array", frame.to_numpy(dtype=object), {"names": list(frame)}
    if case.is_numeric:
        yield "sparse", sparse.csr_array(frame.to_numpy(dtype=float)), {"names": list(frame)}


@pytest.mark.parametrize("seed", range(100))
def test_fit_is_independent_of_container(seed):
    case = generate_case(seed)
    model = try_fit(case.columns, **case.options)
    for name, X, keywords in generate_containers(case):
        container_model = try_fit(X, **case.options, **keywords)
        if not isinstance(model, purelr.Model):
            assert container_model is model, name
            continue
        expected = pytest.approx(
            get_flat_log_odds(model, case.columns), rel=1e-7, abs=1e-7, nan_ok=True
        )
        assert get_flat_log_odds(container_model, X) == expected, name
        assert get_flat_log_odds(model, X) == expected, name
        assert get_flat_log_odds(container_model, case.columns) == expected, name


@pytest.mark.parametrize("index", [None, "who"])
def test_arrow_table_keeps_category_order_and_omits_index(index):
    frame = pd.read_csv(FAULTS_DIRECTORY / "mixed.csv")[["a", "c", "y"]].sample(
        frac=1, random_state=0
    )
    frame = frame.rename_axis(index).assign(
        c=pd.Categorical(frame.c, [3, 1, 2, 4], ordered=True),
        y=pd.Categorical(frame.y, [1, 0], ordered=True),
    )
    model = purelr.fit(frame, "y")
    table = pa.Table.from_pandas(frame)
    assert (model.names, model.classes) == (["a", "c=1", "c=2", "c=4"], (1, 0))
    for X in (table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype)):
        container_model = purelr.fit(X, "y")
        assert container_model.names == model.names
        assert container_model.classes == (1, 0)
        assert container_model.theta == model.theta
    assert purelr.fit(table.drop_columns("y"), table["y"]).theta == model.theta


def test_category_levels_are_case_sensitive():
    frame = pd.read_csv(FAULTS_DIRECTORY / "case_levels.csv").astype({"genotype": "category"})
    assert len(purelr.fit(frame, "y").names) == 3


def test_bytes_in_record_array_are_decoded_as_text():
    rows = np.array([(b"a",), (b"?",), (b"b",), (b"a",), (b"b",)], dtype=[("g", "S1")])
    assert purelr.fit(rows, [0, 1, 1, 1, 0], drop_missing=True).names == ["g=b"]


def test_array_as_l2_raises():
    with pytest.raises(purelr.InputError, match="l2 must be"):
        purelr.fit([1, 2, 3, 4], [0, 1, 0, 1], l2=np.array([0.1, 0.2]))


def test_coefficient_table_converts_to_dataframe():
    model = purelr.fit(pd.read_csv(FAULTS_DIRECTORY / "mixed.csv"), formula="y ~ a + g")
    table = pd.DataFrame(model.table()).set_index("term")
    assert table.std_error.to_dict() == model.std_errors
    assert list(table.coefficient) == [model.intercept, *model.coefficients]


@pytest.mark.parametrize(
    "writer_name, name",
    [("to_parquet", "Parquet"), ("to_stata", "Stata"), ("to_feather", "Feather")],
)
def test_unsupported_file_format_is_named_in_error(tmp_path, writer_name, name):
    getattr(pd.read_csv(FAULTS_DIRECTORY / "offset.csv"), writer_name)(tmp_path / "table")
    with pytest.raises(purelr.InputError, match=name):
        purelr.fit(tmp_path / "table")
