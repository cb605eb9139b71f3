"""Layout detection. Each heuristic has a file that is read correctly only with that heuristic."""

import pytest
from fixtures import run_fit_json, split_arguments
from helpers import FAULTS_DIRECTORY, get_error_message, parse_suggestions, run_command

import purelr
from purelr.readers.csv_sniffer import detect_layout
from purelr.readers.text_file import TextFile

UNDECODABLE_BYTES = b"\0\x81"  # They are not text in UTF-8 or in cp1252.


def detect_file_layout(path, header=None):
    return detect_layout(TextFile(str(path)), header=header, delimiter=None)


@pytest.mark.parametrize(
    "content, expected_names",
    [
        ("my title\nfirst name,y\nann lee,yes\nbo wu,no\n", ["first name", "y"]),
        ("full name\nann\nbo\ncy\n", ["full name"]),
        ("my long title\nday 1,2 doses\nday 1,2\nday 2,3\nday 3,1\n", ["day 1", "2 doses"]),
        ("Survey,spring,,\na,b,c,y\n1,2,3,0\n2,3,5,1\n", ["a", "b", "c", "y"]),
        ("0,1,2,3,4\n5,2,3,1,0\n2,3,5,1,1\n", ["0", "1", "2", "3", "4"]),
        ("id,0,1\n0,2.5,1\n1,3.5,0\n", ["id", "0", "1"]),
        ("g,y\na,no\nb,yes\ng,y\na,yes\nb,no\n", ["g", "y"]),
        ("a\ty\nann\t2.5\t1\nbo\t3.5\t0\ncy\t1\t1\n", ["x1", "a", "y"]),
        ('"a","y"\n"p",2.5,1\n"p",3.5,0\n', ["a", "y"]),  # Row names would not repeat.
    ],
)
def test_detect_layout_with_header_returns_column_names(write_file, content, expected_names):
    assert detect_file_layout(write_file(content)).names == expected_names


@pytest.mark.parametrize("content", ["1.5\n2.5\n", "north,red,ann\nnorth,red,bo\nsouth,red,cy\n"])
def test_detect_layout_first_row_resembles_data_raises(write_file, content):
    with pytest.raises(purelr.InputError, match="looks like data"):
        detect_file_layout(write_file(content))


@pytest.mark.parametrize(
    "content, expected_count",
    [
        ("sep=;\na;1\nb;0\n", 1),
        ("A title\n\na,1\nb,0\n", 1),
        ('"two\nlines",1\nb,0\n', 0),
        ("1,2\n1,2,3\n4,5,6\n", 0),
    ],
)
def test_detect_layout_without_header_skips_only_non_data(write_file, content, expected_count):
    assert detect_file_layout(write_file(content), header=False).skip_line_count == expected_count


def test_fit_header_with_blank_name_reports_column():
    message = get_error_message("fit", *split_arguments("blank_name.csv --l2 0.1"))
    assert "column 2 has a blank name" in message


def test_commands_with_title_lines_print_note(write_file, tmp_path):
    path = write_file("Trial\nof 2026\nx,y\n1,0\n2,1\n3,0\n4,1\n")
    model_path = tmp_path / "model.json"
    assert "Skipped lines 1 to 2" in run_command("fit", path, "--out", model_path).stderr
    for command in ("predict", "evaluate", "verify"):
        assert "Skipped lines 1 to 2" in run_command(command, model_path, path).stderr


def test_fit_header_resembles_data_requires_header_flag():
    message = get_error_message("fit", *split_arguments("header_like_data.csv --l2 1"))
    assert "--header" in parse_suggestions(message)
    result = run_fit_json("header_like_data.csv --l2 1 --header")
    assert result["rows_used"] == 6
    assert result["label"] == "spam"


def test_fit_r_write_table_output_parses_quotes_and_row_names(write_file):
    assert list(run_fit_json("write_table_tab_quote.txt")["coefficients"]) == ["x", "size=tape"]
    model = purelr.fit(FAULTS_DIRECTORY / "write_table_tab_quote.txt")
    assert model.encoder.features["size"][0] == '5" disk'

    result = run_fit_json("write_table_sorted.txt")
    assert result["rows_used"] == 10
    assert list(result["coefficients"]) == ["x", "h=v"]

    path = write_file('g,y\n"C:\\",0\n"a\\""b",1\n')  # In valid CSV, a backslash is not an escape.
    assert purelr.fit(path, l2=1).encoder.features["g"] == ['a\\"b', "C:\\"]


@pytest.mark.parametrize(
    "content, format_name",
    [
        (b"PK\x03\x04\x14\x00" + UNDECODABLE_BYTES, "workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + UNDECODABLE_BYTES, "Excel"),
        (b"<stata_dta><header>" + UNDECODABLE_BYTES, "Stata"),
        (b"r\x02\x01\x00" + UNDECODABLE_BYTES, "Stata"),
        (b"$FL2@(#) IBM SPSS" + UNDECODABLE_BYTES, "SPSS"),
        (b"PAR1\x15\x04" + UNDECODABLE_BYTES, "Parquet"),
        ((FAULTS_DIRECTORY / "tiny.arff").read_bytes(), "ARFF"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--encoding", "cp1252"]])
def test_fit_unsupported_format_reports_format_name(write_file, content, format_name, flags):
    message = get_error_message("fit", write_file(content), *flags)
    assert format_name in message
    assert "as CSV" in message
    assert not parse_suggestions(message)


def test_fit_decoding_error_suggests_encoding_unless_specified(write_file):
    path = write_file(b"g,y\n\x81,0\n")
    assert parse_suggestions(get_error_message("fit", path)) == ["--encoding cp1252"]
    assert not parse_suggestions(get_error_message("fit", path, "--encoding", "cp1252"))
