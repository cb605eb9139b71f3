"""NumPy's, pandas', polars' and SciPy's objects give the same result as lists, or raise."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest
from reading import read_dataset
from scipy import sparse

import purelr
from purelr.linalg.columns import SparseColumn

RNG = np.random.default_rng(0)
A = RNG.normal(size=(40, 2))
Y = (RNG.random(40) < 1 / (1 + np.exp(A[:, 1] - A[:, 0]))).astype(int)
FRAME = pd.DataFrame(A, columns=["a", "b"])
MODEL = purelr.fit(A.tolist(), Y.tolist(), names=["a", "b"])
NAMED_CONTAINERS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "record array": lambda frame: frame.to_records(index=False),
    "records": lambda frame: list(frame.to_records(index=False)),
    "named tuples": lambda frame: frame.itertuples(index=False),
    "Series as rows": lambda frame: [row for _, row in frame.iterrows()],
    "Series as columns": lambda frame: [frame[name] for name in frame],
    "polars Series": lambda frame: pl.DataFrame(frame.to_dict("list")).get_columns(),
    "dict of Series": dict,
}


@pytest.mark.parametrize("convert", NAMED_CONTAINERS.values(), ids=NAMED_CONTAINERS)
def test_named_columns_are_matched_by_name(convert):
    model = purelr.fit(convert(FRAME), Y)
    assert (model.names, model.coefficients) == (["a", "b"], MODEL.coefficients)
    for row_count in (2, 40):  # A square table could be read transposed.
        assert MODEL.log_odds(convert(FRAME[["b", "a"]][:row_count])) == MODEL.log_odds(
            A[:row_count]
        )


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.asmatrix,
        np.ma.array,
        list,
        lambda A: A.astype(object),
        lambda A: list(map(list, A)),
    ],
)
def test_array_types_give_same_coefficients(convert):
    assert purelr.fit(convert(A), Y).coefficients == MODEL.coefficients


@pytest.mark.parametrize(
    "y", [Y[:, None], pd.DataFrame({"won": Y}), pl.DataFrame({"won": Y}), pl.Series(Y), list(Y)]
)
def test_label_types_give_same_coefficients(y):
    model = purelr.fit(FRAME, y)
    assert (repr(model.classes), model.coefficients) == ("(0, 1)", MODEL.coefficients)


def test_one_dimensional_input_is_one_column_or_one_row():
    expected = purelr.fit(A[:, :1], Y).coefficients
    for column in (A[:, 0], FRAME.a, pl.Series("a", A[:, 0])):
        assert purelr.fit(column, Y).coefficients == expected
    assert purelr.fit(FRAME.a, Y).names == ["a"]
    swapped = FRAME[["b", "a"]]
    for row in (A[3], swapped.iloc[3], swapped.to_records(index=False)[3], A[3:4]):
        assert MODEL.log_odds(row) == MODEL.log_odds(A)[3:4]
    assert MODEL.log_odds(A[:0]) == MODEL.log_odds(FRAME[:0]) == []


def test_unordered_label_category_requires_positive_unless_sorted():
    labels = np.where(Y, "yes", "no")
    y = pd.Series(pd.Categorical(labels, categories=["yes", "no"]))
    with pytest.raises(purelr.InputError, match="neither ordered nor sorted") as error:
        purelr.fit(FRAME, y)
    assert error.value.remedies == [{"positive": "yes"}, {"positive": "no"}]
    assert purelr.fit(FRAME, y, positive="yes").classes == ("no", "yes")
    assert purelr.fit(FRAME, pd.Categorical(labels)).classes == ("no", "yes")


def test_label_series_names_label_column():
    frame = FRAME.assign(Churn=Y, other=0)
    model = purelr.fit(FRAME, frame.Churn)
    assert model.evaluate(frame).auc == model.evaluate(FRAME, Y).auc


def test_categories_keep_their_declared_order():
    codes = pd.Categorical([3, 1, 2, 3] * 10, categories=[3, 9, 2, 1])
    y = pd.Series(
        pd.Categorical(np.where(Y, "case", "control"), categories=["control", "case"], ordered=True)
    )
    model = purelr.fit(FRAME.assign(g=codes), y)
    assert (model.names, model.classes) == (["a", "b", "g=2", "g=1"], ("control", "case"))
    assert purelr.fit(FRAME.assign(g=codes), y, numeric=["g"]).names == ["a", "b", "g"]
    assert purelr.fit(FRAME, codes, multiclass=True).classes == (3, 2, 1)
    sizes = pl.Series("g", ["low", "high"] * 20, dtype=pl.Enum(["low", "high"]))
    assert purelr.fit(pl.DataFrame([sizes]), Y).names == ["g=high"]
    codes = pl.Series("g", ["1", "2"] * 20, dtype=pl.Categorical)
    assert purelr.fit(pl.DataFrame([codes]), Y).names == ["g=2"]


def test_mismatched_indexes_raise():
    y = pd.Series(Y)
    for X, labels, weights in [
        (FRAME[::-1], y, None),
        (FRAME, Y, (y + 1)[::-1]),
        ({"a": FRAME.a, "b": FRAME.b[::-1]}, Y, None),
    ]:
        with pytest.raises(purelr.InputError, match="indexes"):
            purelr.fit(X, labels, weights=weights)
    with pytest.raises(purelr.InputError, match="indexes"):
        MODEL.evaluate(FRAME, y[::-1])
    assert purelr.fit(FRAME[::-1], y[::-1]).coefficients == pytest.approx(MODEL.coefficients)


DAYS = np.arange(40) % 3


@pytest.mark.parametrize(
    "times",
    [
        DAYS.astype("timedelta64[ns]"),
        DAYS.astype("datetime64[ns]"),
        DAYS.astype("datetime64[Y]"),
        list(DAYS.astype("timedelta64[ns]")),
        pd.Series(pd.to_timedelta(DAYS, "D")),
        pd.Series(pd.to_datetime(DAYS, utc=True)).where(DAYS > 0),
        [pd.NaT, *DAYS[1:]],
        pl.Series(DAYS).cast(pl.Duration),
    ],
)
def test_date_or_duration_column_raises(times):
    X = {"a": A[:, 0], "b": times}
    with pytest.raises(purelr.InputError, match="dates or durations"):
        purelr.fit(X, Y)
    with pytest.raises(purelr.InputError, match="dates or durations"):
        MODEL.predict(X)
    assert purelr.fit(X, Y, ignore=["b"]).names == ["a"]


def test_table_of_dates_raises():
    dates = DAYS.astype("datetime64[ns]")
    for X in (
        dates[:, None],
        list(dates[:, None]),
        pd.DataFrame({"t": dates}).to_records(index=False),
    ):
        with pytest.raises(purelr.InputError, match="dates or durations"):
            purelr.fit(X, Y)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([None, *DAYS[1:]], dtype="Int64"),
        pd.Series([None, *(DAYS[1:] > 0)], dtype="boolean"),
        pd.Series([None, *"uvw" * 13], dtype="string"),
        pd.Series([None, *"uvw" * 13], dtype="category"),
        pl.Series([None, *"uvw" * 13]),
        np.ma.masked_equal(np.arange(40), 0),
    ],
)
def test_missing_value_raises_unless_dropped(column):
    with pytest.raises(purelr.InputError, match="row 0: the value is missing"):
        purelr.fit({"c": column}, Y)
    assert purelr.fit({"c": column}, Y, drop_missing=True).inference.row_count == 39


@pytest.mark.parametrize(
    "sparse_type", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.dok_matrix]
)
def test_sparse_matrix_matches_dense(sparse_type):
    dense = np.where(abs(A) > 1, A, 0)
    model = purelr.fit(sparse_type(dense), Y, weights=DAYS)
    dense_model = purelr.fit(dense, Y, weights=DAYS)
    assert (model.names, model.coefficients) == (
        dense_model.names,
        pytest.approx(dense_model.coefficients),
    )
    assert dense_model.log_odds(sparse_type(dense)) == dense_model.log_odds(dense)
    with pytest.raises(purelr.InputError, match="1 columns"):
        model.predict(sparse_type(dense[:, :1]))


def test_sparse_matrices_stay_sparse_and_unchanged():
    rows = np.arange(20_000)
    X = sparse.coo_matrix((np.ones(40_000), (np.tile(rows, 2), np.tile(5 * rows, 2))))
    columns = read_dataset(X, label=rows % 2).columns
    assert len(columns) == 99_996 and all(isinstance(column, SparseColumn) for column in columns)
    assert (columns[5].indices, columns[5].values, X.nnz) == ([1], [2], 40_000)
    with pytest.raises(purelr.InputError, match="row 1: the value is missing"):
        purelr.fit(sparse.csr_matrix([[1], [np.nan]]), [0, 1])


@pytest.mark.filterwarnings("ignore:Determining the column names")
def test_ambiguous_input_raises():
    square = pd.DataFrame([[1, 2], [3, 5]], index=["r", "s"], columns=["u", "v"])
    for X in (
        [square.u, square.v],
        np.zeros((2, 2, 2)),
        pl.LazyFrame({"a": [1, 2]}),
        square.to_dict(),
    ):
        with pytest.raises(purelr.InputError):
            purelr.fit(X, [0, 1], l2=1)


@pytest.mark.filterwarnings("error")
def test_keywords_accept_numpy_and_pandas_objects():
    frame = pd.DataFrame({"a": [1, 2, 3, 4, 5, 6], "b": 1, "c": 2})
    y = [0, 1, 0, 1, 1, 0]
    assert purelr.fit(frame, y, ignore=frame.columns[1:]).names == ["a"]
    assert purelr.fit(frame, y, l2=np.float32(0.5)).l2 == 0.5
    assert purelr.fit(frame, y, C=np.float32(1)).l2 == 1 / 6


def test_arrow_dictionary_sets_class_order_only_if_ordered():
    x = [1, 2, 3, 5]
    labels = pyarrow.array([1, 0, 1, 0])
    encoded = labels.dictionary_encode()
    assert purelr.fit(x, encoded).theta == purelr.fit(x, labels).theta
    ordered = pyarrow.DictionaryArray.from_arrays(encoded.indices, encoded.dictionary, ordered=True)
    assert purelr.fit(x, ordered).classes == (1, 0)
