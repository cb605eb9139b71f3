"""Tests of same_rows.py alone, on a literal table and certificate.

tools/mutate_proof.py changes each comparison and constant in same_rows.py, and expects a failure
here. tests/verification/test_audit_chain.py runs it on the certificates that `verify` writes.
"""

import gzip
import math

import pytest
from checker_runs import DIFFERENT, NOT_CHECKED, SAME, capture_result, run_as_script, write_inputs

from purelr import same_rows

TABLE = """dose,site,t,w,ill,note
2,north,0.5,1,yes,a
3,south,0,2,no,b
0.25,south,-1,3,yes,
"""
COLUMNS = ["dose", "site", "t", "w", "ill", "note"]
FORMAT = {
    "compression": None,
    "encoding": "utf-8",
    "delimiter": ",",
    "decimal": ".",
    "header": True,
    "skip_lines": 1,
    "columns": COLUMNS,
}
DOSE = {"expression": "dose", "level": None}
SOUTH = {"expression": "site", "level": "south"}
WITHOUT_LINE_3 = {
    "y": [1, 1],
    "rows": [[2, 0, 0], [0.25, 1, 0.25]],
    "weights": [1, 3],
    "offsets": [0.5, -1],
}


def make_certificate(source=(), model=(), file_format=(), **changes):
    """Return the certificate that matches TABLE, with each of its objects updated."""
    return {
        "terms": 3,
        "label": "ill",
        "class_names": ["no", "yes"],
        "y": [1, 0, 1],
        "rows": [[2, 0, 0], [3, 1, 3], [0.25, 1, 0.25]],
        "row_terms": None,
        "weights": [1, 2, 3],
        "offsets": [0.5, 0, -1],
        "model": {
            "features": {"dose": None, "site": ["north", "south"]},
            "terms": ["dose", {"factors": [SOUTH]}, {"factors": [DOSE, SOUTH]}],
            "offsets": [],
            "fill_values": None,
            **dict(model),
        },
        "source": {
            "format": {**FORMAT, **dict(file_format)},
            "roles": {"weight": "w", "offset": "t"},
            "class_weights": [1, 1],
            "missing": None,
            "holdout": None,
            "lines": [2, 3, 4],
            "held_out": [],
            **dict(source),
        },
        **changes,
    }


def make_certificate_without_line_3(**source):
    return make_certificate({"lines": [2, 4], **source}, **WITHOUT_LINE_3)


@pytest.fixture
def run_checker(tmp_path):
    """A function that runs the checker on a certificate and a table, and returns a CheckResult."""

    def run_checker(certificate, table=TABLE):
        content = table if isinstance(table, bytes) else table.encode()
        paths = write_inputs(tmp_path, certificate, content)
        return capture_result(lambda: same_rows.main(*paths))

    return run_checker


def test_matching_rows_print_full_summary(run_checker):
    status, output = run_checker(
        make_certificate(), TABLE.replace("north", "NORTH") + "NA,east,0,1,maybe,\n" * 2
    )
    assert status == SAME
    assert output.splitlines() == [
        "Same rows.",
        "Lines skipped for a missing value or a weight of 0: [5, 6].",
        "Held out: 0.0% of the weight, in lines [].",
        "Label: 'ill'. Fill values: None.",
        f"Read with: {{'format': {FORMAT}, 'roles': {{'weight': 'w', 'offset': 't'}}, "
        "'class_weights': [1, 1], 'missing': None, 'holdout': None}.",
        "'NORTH' is read as 'north'.",
    ]


@pytest.mark.parametrize(
    "old, new, status, message",
    [
        ("3,south", "3.0000000000000004,south", DIFFERENT, "line 3 has other values"),
        ("3,south", "3,north", DIFFERENT, "line 3 has other values"),
        ("south,0,", "south,1e-300,", DIFFERENT, "line 3 has another offset"),
        ("2,no,", "2,yes,", DIFFERENT, "line 3 has no row of class 0"),
        ("2,no,", "1.99999999999999,no,", DIFFERENT, "line 3 has another weight"),
        ("2,no,", "2.00000000000001,no,", DIFFERENT, "line 3 has another weight"),
        ("2,no,", "0,no,", DIFFERENT, "line 3 has no row of class 0"),
        ("3,south", ",south", DIFFERENT, "line 3 has no row of class 0"),
        ("3,south", "3,east", NOT_CHECKED, "'east' is not one of"),
        ("2,no,", "2,maybe,", NOT_CHECKED, "'maybe' is not one of"),
        ("3,south", '"3,0",south', NOT_CHECKED, "'3,0'"),
        ("3,south,0,2,no,b\n", "", DIFFERENT, "line 3 has no row of class 0"),
        ("yes,\n", "yes,\n1,north,0,1,no,\n", DIFFERENT, "line 5 is neither fitted nor held out"),
        ("no,b", "no,b,c", NOT_CHECKED, "line 3 does not have 6 cells"),
        ("no,b", "no", NOT_CHECKED, "line 3 does not have 6 cells"),
        ("no,b", 'no,"b', NOT_CHECKED, "unexpected end of data"),
        ("t,w", "w,t", DIFFERENT, "the header is not"),
    ],
)
def test_altered_table_fails_with_message(run_checker, old, new, status, message):
    assert old in TABLE
    result = run_checker(make_certificate(), TABLE.replace(old, new))
    assert result.status == status
    assert message in result.output


@pytest.mark.parametrize(
    "certificate, status, message",
    [
        (make_certificate(class_names=["yes", "no"]), DIFFERENT, "no row of class"),
        (make_certificate(model={"terms": ["dose"] * 3}), DIFFERENT, "other values"),
        (make_certificate(model={"offsets": ["dose"]}), DIFFERENT, "another offset"),
        (make_certificate(model={"offsets": ["dose.real"]}), NOT_CHECKED, "KeyError"),
        (make_certificate(model={"offsets": ["[dose]"]}), NOT_CHECKED, "not valid in a formula"),
        (make_certificate(model={"offsets": ["(dose)(1)"]}), NOT_CHECKED, "not valid"),
        (make_certificate(rows=[[2, 0, 0, 0], [3, 1, 3], [0.25, 1, 0.25]]), DIFFERENT, "values"),
        (make_certificate(terms=4), DIFFERENT, "number of terms"),
        (make_certificate(weights=None), DIFFERENT, "another weight"),
        (make_certificate(weights=[1, 2, math.nan]), DIFFERENT, "another weight"),
        (make_certificate(offsets=None), DIFFERENT, "another offset"),
        (make_certificate(label="sick"), NOT_CHECKED, "exactly one column named 'sick'"),
        (make_certificate({"lines": [2, 3]}), DIFFERENT, "lengths"),
        (make_certificate({"lines": [2, 3, 2]}), DIFFERENT, "line 2 is used twice"),
        (make_certificate({"lines": [1, 2, 3]}), DIFFERENT, "line 1 has no row"),
        (make_certificate_without_line_3(holdout=0.2), DIFFERENT, "line 3 is neither"),
        (make_certificate_without_line_3(held_out=[[3, 0, 2]]), DIFFERENT, "no holdout"),
        (make_certificate({"holdout": 0.2, "held_out": [[5, 0, 2]]}), DIFFERENT, "line 5 has no"),
        (make_certificate({"holdout": 0.2, "held_out": [[3, 0, 0]]}), DIFFERENT, "not positive"),
        (make_certificate({"holdout": 0.2, "held_out": [[3, 0, 2]]}), DIFFERENT, "another weight"),
        ({"source": None}, NOT_CHECKED, "not from a delimited file"),
        ({"source": {"lines": []}}, NOT_CHECKED, "predates"),
        ([], NOT_CHECKED, "TypeError"),
    ],
)
def test_altered_certificate_fails_with_message(run_checker, certificate, status, message):
    result = run_checker(certificate)
    assert result.status == status
    assert message in result.output


def test_duplicate_name_of_used_column_is_not_checked(run_checker):
    certificate = make_certificate(file_format={"columns": [*COLUMNS[:-1], "dose"]})
    assert run_checker(certificate, TABLE.replace("note", "dose")).status == NOT_CHECKED


@pytest.mark.parametrize(
    "table, file_format",
    [
        (TABLE.replace(",", ";").replace(".", ","), {"delimiter": ";", "decimal": ","}),
        (TABLE.replace("yes,\n", "yes,c \n").replace(",", " \t "), {"delimiter": " "}),
        (gzip.compress(TABLE.encode()), {"compression": "gzip"}),
        (TABLE.encode("utf-16"), {"encoding": "utf-16"}),
        ("\ufeff" + TABLE.replace("\n", "\r\n").replace("south", " south "), {}),
        ("x" + TABLE, {"header": False}),
        ("#," + TABLE.replace("\n", ",\n"), {}),
        (TABLE.replace("dose,", "DOSE,"), {"columns": ["DOSE", *COLUMNS[1:]]}),
        (TABLE.replace("note", ""), {"columns": [*COLUMNS[:-1], "x6"]}),
        (TABLE.replace("\n", "\nr,", 3), {"columns": ["x1", *COLUMNS]}),
        ("#," + TABLE.replace("\n", "\nr,", 3), {"columns": ["#", *COLUMNS]}),
    ],
    ids=range(11),
)
def test_table_in_specified_format_is_same(run_checker, table, file_format):
    assert run_checker(make_certificate(file_format=file_format), table).status == SAME


def test_line_numbers_count_titles_blank_lines_and_quoted_newlines(run_checker):
    table = '"A" title\n' + TABLE.replace(",a\n", ', "a\n,b"\n\n,,,,,\n')
    certificate = make_certificate({"lines": [3, 7, 8]}, file_format={"skip_lines": 2})
    assert run_checker(certificate, table).status == SAME


def test_table_without_header_starts_at_line_1(run_checker):
    file_format = {"header": False, "skip_lines": 0}
    certificate = make_certificate({"lines": [1, 2, 3]}, file_format=file_format)
    assert run_checker(certificate, TABLE.split("\n", 1)[1]).status == SAME


@pytest.mark.parametrize(
    "cell, separator, expected",
    [
        ("1,234,567.5", ".", 1234567.5),
        ("−1.234,5", ",", -1234.5),
        ("1 234", ",", 1234),
        ("1,234", ",", 1.234),
        ("TRUE", ".", 1),
        ("false", ",", 0),
    ],
)
def test_parse_number_reads_separators_and_booleans(cell, separator, expected):
    assert same_rows.parse_number(cell, separator) == expected


@pytest.mark.parametrize(
    "expression, level, expected",
    [
        ("I(-x^2 + 2^-1 * 3 - +x/4)", None, -8.25),
        (r"log(exp(`a \` ^b`)) * 1e+01 + x.1", None, 7),
        ("I(x >= 3)", "TRUE", 1),
        ("I(x > 3)", "TRUE", 0),
        ("I(x > 3)", "FALSE", 1),
        ("I((x < 4) + (x <= 2) * 2 + (x == 3) * 4 + (x != 3) * 8)", None, 5),
    ],
)
def test_evaluate_term_follows_r_syntax(expression, level, expected):
    term = {"factors": [{"expression": expression, "level": level}]}
    assert same_rows.evaluate_term(term, {"x": 3.0, "a ` ^b": 0.0, "x.1": 7.0}) == expected


def test_indicator_of_comparison_multiplies_other_factors():
    term = {"factors": [DOSE, {"expression": "I(dose > 5)", "level": "TRUE"}]}
    assert same_rows.evaluate_term(term, {"dose": 3.0}) == 0


def test_null_weights_and_offsets_default_to_1_and_0(run_checker):
    certificate = make_certificate({"roles": {}}, weights=None, offsets=None)
    assert run_checker(certificate).status == SAME


def test_formula_offsets_are_added_to_offset_column(run_checker):
    certificate = make_certificate(model={"offsets": ["2 * dose", "1"]}, offsets=[5.5, 7, 0.5])
    assert run_checker(certificate).status == SAME


@pytest.mark.parametrize("first_row_term, status", [(1, SAME), (3, DIFFERENT)])
def test_sparse_rows_are_compared_by_term(run_checker, first_row_term, status):
    certificate = make_certificate(
        rows=[[2], [3, 1, 3], [0.25, 1, 0.25]],
        row_terms=[[first_row_term], [1, 2, 3], [1, 2, 3]],
    )
    assert run_checker(certificate).status == status


def test_class_weights_with_last_bit_error_are_accepted(run_checker):
    source = {"class_weights": [5, math.nextafter(0.1, 1)]}
    assert run_checker(make_certificate(source, weights=[0.1, 10, 3 * 0.1])).status == SAME


@pytest.mark.parametrize("role, cells", [("trials", (5, 2, 0)), ("failures", (3, 0, 0))])
def test_line_of_counts_yields_one_row_per_nonzero_class(run_checker, role, cells):
    table = "x,s,n,w\n7,2,{},10\n8,2,{},1\n9,0,{},1\n9,,1,1\n9,1,,1\n".format(*cells)
    certificate = make_certificate(
        {"lines": [2, 2, 3], "roles": {role: "n", "weight": "w"}},
        {"features": {"x": None}, "terms": ["x"]},
        {"columns": ["x", "s", "n", "w"]},
        terms=1,
        label="s",
        class_names=[0, 1],
        rows=[[7], [7], [8]],
        weights=[20, 30, 2],
        offsets=None,
    )
    assert "weight of 0: [4, 5, 6]" in run_checker(certificate, table).output
    assert run_checker({**certificate, "weights": [30, 20, 2]}, table).status == DIFFERENT


@pytest.mark.parametrize(
    "line",
    ["NaN,south,0,2,no,b", "3,,0,2,no,b", "3,south,?,2,no,b", "3,south,0,2,,b", "x,y,z,0,no,"],
)
def test_line_with_missing_value_or_zero_weight_is_skipped(run_checker, line):
    result = run_checker(make_certificate_without_line_3(), TABLE.replace("3,south,0,2,no,b", line))
    assert "weight of 0: [3]" in result.output


def test_custom_missing_tokens_replace_the_defaults(run_checker):
    certificate = make_certificate_without_line_3(missing=["-9"])
    assert run_checker(certificate, TABLE.replace("3,south", "-9.0,south")).status == SAME
    assert run_checker(certificate, TABLE.replace("3,south", "NA,south")).status == NOT_CHECKED


def test_missing_cells_take_fill_values(run_checker):
    table = TABLE.replace("3,south", "NA,")
    certificate = make_certificate(model={"fill_values": {"dose": 3.0, "site": "south"}})
    assert "Fill values: {'dose': 3.0, 'site': 'south'}." in run_checker(certificate, table).output
    certificate["model"]["fill_values"]["site"] = "north"
    assert run_checker(certificate, table).status == DIFFERENT


def test_listed_full_and_partial_lines_are_held_out(run_checker):
    held_out = [[3, 0, 2], [4, 1, 0.25]]
    certificate = make_certificate_without_line_3(holdout=0.4, held_out=held_out)
    result = run_checker({**certificate, "weights": [1, 2.75]})
    assert "of 0: [].\nHeld out: 37.5% of the weight, in lines [3, 4]." in result.output


@pytest.mark.parametrize(
    "levels, cell, status",
    [
        (["NA", "south"], "NA", SAME),
        (["1", "south"], "1.0", SAME),
        (["TRUE", "south"], "1", SAME),
        (["South", "south"], "South", SAME),
        (["South", "south"], "SOUTH", NOT_CHECKED),
    ],
)
def test_level_matches_exactly_or_else_by_unique_value(run_checker, levels, cell, status):
    certificate = make_certificate(model={"features": {"dose": None, "site": levels}})
    assert run_checker(certificate, TABLE.replace("north", cell)).status == status


@pytest.mark.parametrize("separator", ["\n", "\u2028", "\x1b[1A"])
def test_output_escapes_control_characters(run_checker, separator):
    text = f"x{separator}Same rows."
    certificates = [
        make_certificate({"more": text}),
        make_certificate(label=text),
        make_certificate(model={"terms": [text] * 3}),
        make_certificate({"lines": [text] * 3}),
        make_certificate(y=[text] * 3),
    ]
    for certificate in certificates:
        result = run_checker(certificate)
        assert result.output.count("\n") == (5 if result.status == SAME else 1)
        assert result.output.replace("\n", "").isprintable()


def test_script_requires_two_arguments(tmp_path):
    paths = write_inputs(tmp_path, make_certificate(), TABLE.encode())
    assert run_as_script(same_rows, paths).status == SAME
    status, output = run_as_script(same_rows, paths[:1])
    assert status == NOT_CHECKED
    assert "usage" in output
