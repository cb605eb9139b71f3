"""Reading delimited files into a dataset."""

import gzip
import random

import pytest
from helpers import get_error_message
from reading import get_columns_and_labels

from purelr import InputError
from purelr.options.definitions import Options
from purelr.readers import csv_reader, table, text_file
from purelr.readers.factory import open_table

STANDARD_CSV = "dose,site,y\n1.5,north,no\n2.25,south,yes\n1234.5,north,yes\n-4,south,no\n"
SEMICOLON_CSV = STANDARD_CSV.replace(",", ";").replace(".", ",")


def format_r_table(delimiter):
    """Return STANDARD_CSV as R's write.table formats it, with an unnamed column of row names."""
    header, *rows = STANDARD_CSV.split()
    lines = [header, *(f'"r{i}",{row}' for i, row in enumerate(rows))]
    return "\n".join(lines).replace(",", delimiter) + "\n"


@pytest.mark.parametrize(
    "content",
    [
        STANDARD_CSV,
        STANDARD_CSV.rstrip(),
        "\ufeff" + STANDARD_CSV.replace("\n", "\r\n"),
        STANDARD_CSV.replace("\n", "\r"),
        STANDARD_CSV.replace(",", "\t"),
        STANDARD_CSV.replace(",", ";"),
        STANDARD_CSV.replace(",", " , "),
        STANDARD_CSV.replace("\n", "\n\n,,\n"),
        STANDARD_CSV.replace("\n", ",,\n"),
        SEMICOLON_CSV,
        "sep=;\n" + SEMICOLON_CSV,
        SEMICOLON_CSV.replace(";", "\t"),
        SEMICOLON_CSV.replace("1234", "1.234"),
        STANDARD_CSV.replace("1234.5", '"1,234.5"'),
        '"' + SEMICOLON_CSV.replace(";", '","').replace("\n", '"\n"')[:-1],
        "Trial results\nExported on 3 May, 2026\n\n" + STANDARD_CSV,
        STANDARD_CSV.replace(",", " "),
        STANDARD_CSV.replace(",", " \t  ").replace("\n", " \n  "),
        SEMICOLON_CSV.replace(";", " "),
        "Results of the first trial\n" + STANDARD_CSV.replace(",", " "),
        "A B C D E\n" + STANDARD_CSV.replace(",", ", "),
        "# comment, with a comma\n" * 300 + STANDARD_CSV,
        *(format_r_table(delimiter) for delimiter in ", \t"),
        "Trial\n\ndose;site;y;\n"
        + "".join(f'"{i}";{row};\n' for i, row in enumerate(SEMICOLON_CSV.split()[1:])),
        "# " + STANDARD_CSV.replace("\n", ",\n"),
        "Three word title\n" + STANDARD_CSV.replace(",", "\t"),
        "Trial results,,\n,,\n" + STANDARD_CSV,
        STANDARD_CSV.replace("north,yes", " NORTH,Yes ").replace("dose", " Dose "),
        STANDARD_CSV.replace("-4", "−4e0"),
        "".join(f"{k or ''},{line}\n" for k, line in enumerate(STANDARD_CSV.split())),
        *(
            STANDARD_CSV.replace(",no\n", f",{negative}\n").replace(",yes", f",{positive}")
            for negative, positive in [
                (0, 1),
                (-1, "+1"),
                (1, 2),
                (9, 10.0),
                ("FALSE", "TRUE"),
                ("a", "B"),
            ]
        ),
    ],
)
def test_reader_format_variants_give_same_dataset(read_file, content):
    assert get_columns_and_labels(read_file(content)) == (
        [[1.5, 2.25, 1234.5, -4], [0, 1, 0, 1]],
        [0, 1, 1, 0],
    )


def test_reader_gzip_utf16_and_headerless_files_give_same_dataset(read_file):
    expected = get_columns_and_labels(read_file(STANDARD_CSV))
    assert (
        get_columns_and_labels(read_file(gzip.compress(STANDARD_CSV.encode()), "t.csv.gz"))
        == expected
    )
    assert (
        get_columns_and_labels(read_file(STANDARD_CSV.encode("utf-16"), encoding="utf-16"))
        == expected
    )
    assert (
        get_columns_and_labels(read_file(STANDARD_CSV.partition("\n")[2], header=False)) == expected
    )
    with pytest.raises(InputError, match="cannot be read"):
        read_file(gzip.compress(STANDARD_CSV.encode())[:-9], "t.csv.gz")


@pytest.mark.parametrize(
    "content, expected_message",
    [
        (STANDARD_CSV.replace("2.25", "2.2S"), 'line 3, column "dose": "2.2S" is not a number'),
        (STANDARD_CSV.replace("2.25", "2_25"), '"2_25" is not a number'),
        (STANDARD_CSV.replace("2.25", "NA"), 'line 3, column "dose": the value is missing'),
        (STANDARD_CSV.replace("2.25", "nan"), "missing"),
        (STANDARD_CSV.replace("2.25,south", "2.25,"), 'column "site": the value is missing'),
        (STANDARD_CSV.replace("2.25", "-Inf"), "not a finite number"),
        (STANDARD_CSV.replace("2.25", "1e999"), "not a finite number"),
        (STANDARD_CSV.replace("2.25", '"2,250"'), "ambiguous"),
        (SEMICOLON_CSV.replace("2,25", "2.250"), "ambiguous"),
        (STANDARD_CSV + "1,north\n", "line 6: 2 cells"),
        (STANDARD_CSV + "1,north,no,7\n", "line 6: 4 cells"),
        (STANDARD_CSV + '1,"north,no\n2,south,no\n', "line 6: a quote"),
        (STANDARD_CSV + "1,north,maybe\n", 'line 6, column "y": "maybe" is a third label'),
        (STANDARD_CSV.replace("site", "dose"), "duplicate name"),
        (STANDARD_CSV.replace("site", "Intercept"), "Rename"),
        (STANDARD_CSV.replace("dose", "site=south"), "two terms"),
        (STANDARD_CSV.partition("\n")[2], "header=False"),
        ("a title\n" + STANDARD_CSV.partition("\n")[2], "header=False"),
        ("1.S,20,0\n1,1,0\n2,2,1\n", "header=False"),
        ("north,a,ham\nsouth,a,spam\nnorth,b,ham\n", "header=False"),
        ("rare,1.5,1\ncommon,2,0\ncommon,3,1\n", "header=False"),
        (STANDARD_CSV.replace("north", "2026-01-02").replace("south", "2026-01-03"), "dates"),
        (STANDARD_CSV.replace("north", "AA").replace("south", "Aa"), "one level or two"),
        (STANDARD_CSV.replace("north", "north.", 1), "one level or two"),
        (STANDARD_CSV.replace("north", "ｎｏｒｔｈ", 1), "one level or two"),
        (STANDARD_CSV.replace("north", "5%").replace("south", "7%"), "not a number"),
        ("id,y\n" + "".join(f"p{i},{i % 2}\n" for i in range(30)), "identifiers"),
        ("a,y\n1,1,0\n2,5,1\n3,2,1\n", "line 2: 3 cells"),
        (STANDARD_CSV.replace("north", "nörth").encode("cp1252"), "encoding="),
        (STANDARD_CSV.encode("utf-16"), "encoding='utf-16'"),
        (STANDARD_CSV.encode("utf-16-le"), "specify its encoding"),
        ("Ann,no\nBob,no\nCy,yes\n", "header=False"),
        ("x,y\n1,3.1\n2,3.10\n3,3.2\n", "one class or several"),
        ("", "empty"),
        ("x,y\n", "no rows"),
    ],
)
def test_reader_invalid_file_reports_cause(read_file, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_file(content)


def test_decimal_option_ambiguous_number_determines_value(read_file):
    content = "x\ty\n1,250\t0\n2,500\t1\n"
    assert get_columns_and_labels(read_file(content, decimal="comma"))[0] == [[1.25, 2.5]]
    assert get_columns_and_labels(read_file(content, decimal="point"))[0] == [[1250, 2500]]


def test_line_numbers_across_blocks_and_quoted_newlines_are_correct(read_file):
    rows = "".join(
        f'{i},"a\nb",{i % 2}\n' if i % 7 == 0 else f"{i},c,{i % 2}\n" for i in range(7000)
    )
    assert get_columns_and_labels(read_file("x,note,y\n" + rows, ignore=["note"]))[0] == [
        list(range(7000))
    ]
    with pytest.raises(InputError, match="line 8002,"):
        read_file("x,note,y\n" + rows + "oops,c,1\n", ignore=["note"])


def test_dropped_rows_with_unique_values_add_no_levels_or_classes(read_file):
    content = "x,site,w,y\n1,a,1,0\n2,b,2,1\nNULL,c,1,1\n,d,0,7\n3,e,,1\n"
    dataset = read_file(content, weight="w", drop_missing=True)
    assert dataset.encoder.term_names == ["x", "site=b"]
    assert dataset.dropped_row_count == 2
    assert list(dataset.objective.weights) == [1, 2]
    with pytest.raises(InputError, match=r"line 2.*negative"):
        read_file(content.replace("a,1", "a,-1"), weight="w")


def test_levels_composed_and_decomposed_accents_are_equal(read_file):
    assert read_file("g,y\nZu\u0308rich,0\nZürich,1\nBern,1\n").encoder.term_names == ["g=Zürich"]


def test_reader_column_and_level_options_are_applied(read_file):
    content = "y,k,junk,g\n0,10,?,AA\n1,9,,Aa\n1,9,1,aa\n"
    dataset = read_file(
        content, features=["G", "k"], categorical=["g"], baseline={"k": "10"}, positive="0"
    )
    assert dataset.encoder.term_names == ["g=Aa", "g=aa", "k=9"]
    assert dataset.encoder.classes == [1, 0]
    assert dataset.objective.y == [1, 0, 0]


def test_reader_size_limits_exceeded_raises(read_file, monkeypatch):
    monkeypatch.setattr(table, "MAX_VALUES", 10)
    with pytest.raises(InputError, match="limit"):
        read_file(STANDARD_CSV)
    monkeypatch.setattr(text_file, "MAX_LINE_LENGTH", 10)
    with pytest.raises(InputError, match="characters long"):
        read_file(STANDARD_CSV)


def test_delimiter_option_when_set_overrides_detection(read_file):
    assert read_file("a:b,c:y\n1:2:0\n2:1:1\n", delimiter=":").encoder.term_names == ["a", "b,c"]
    assert read_file("a,b y\nu,v 0\nw,v 1\n", delimiter="space").encoder.term_names == ["a,b=w,v"]
    with pytest.raises(InputError, match="one character"):
        read_file(STANDARD_CSV, delimiter="::")


def test_reader_single_column_with_spaces_is_not_split(read_file):
    assert read_file("city\nNew York\nSan Jose\n").encoder.classes == ["New York", "San Jose"]


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "NaN", "null", "<NA>", "?", "#N/A"])
def test_default_missing_token_in_any_column_drops_row(read_file, cell):
    dataset = read_file(
        f"{STANDARD_CSV}{cell},north,no\n1,{cell},no\n1,north,{cell}\n", drop_missing=True
    )
    assert get_columns_and_labels(dataset) == get_columns_and_labels(read_file(STANDARD_CSV))
    assert dataset.dropped_row_count == 3


@pytest.mark.parametrize("cell", [".", "-", "None"])
def test_numeric_missing_token_in_text_column_is_level(read_file, cell):
    assert read_file(f"{STANDARD_CSV}{cell},north,no\n", drop_missing=True).dropped_row_count == 1
    if cell != ".":  # As a level, "." raises an error unless the user specifies its meaning.
        assert cell in read_file(f"{STANDARD_CSV}1,{cell},no\n").encoder.features["site"]


def test_missing_option_when_set_replaces_default_tokens(read_file):
    content = f"{STANDARD_CSV}-999.0,north,no\n1,NA,no\n2,,no\n3,Unknown,no\n"
    dataset = read_file(content, missing=["-999", "unknown"], drop_missing=True)
    assert dataset.dropped_row_count == 3
    assert dataset.encoder.features["site"] == ["NA", "north", "south"]
    with pytest.raises(InputError, match='"NA" is not a number'):
        read_file(STANDARD_CSV + "NA,north,no\n", missing=[])


@pytest.mark.parametrize("name", ["id", "ID", "PassengerId", "customerID", "user_id", "userid"])
def test_identifier_column_unless_requested_raises(read_file, name):
    content = STANDARD_CSV.replace("dose", name).replace(".", "")
    with pytest.raises(InputError, match="identifiers") as error_info:
        read_file(content)
    assert error_info.value.remedies == [{"ignore": [name]}]
    assert read_file(content, numeric=[name]).encoder.term_names == [name, "site=south"]
    assert read_file(content, features=[name]).encoder.term_names == [name]
    assert read_file(content.replace("225", "15")).encoder.term_names == [name, "site=south"]


@pytest.mark.parametrize("name", ["lipid", "LIPID", "paid", "Identity", "body_mass_index"])
def test_column_name_containing_id_is_not_identifier(read_file, name):
    assert (
        read_file(STANDARD_CSV.replace("dose", name).replace(".", "")).encoder.term_names[0] == name
    )


def test_column_with_leading_zeros_requires_explicit_type(read_file):
    content = "month,y\n01,0\n1,1\n12,0\n0,1\n"
    with pytest.raises(InputError, match='line 2, column "month": "01" has a leading zero'):
        read_file(content, features=["month"])
    assert get_columns_and_labels(read_file(content, numeric=["month"]))[0] == [[1, 1, 12, 0]]
    assert read_file(content, categorical=["month"]).encoder.features == {
        "month": ["0", "01", "1", "12"]
    }


def test_label_with_5000_digits_is_parsed(read_file):
    assert read_file(f"x,y\n1,{'0' * 5000}\n2,1\n").encoder.classes == [0, 1]


def test_multiclass_labels_in_any_order_are_sorted(read_file):
    content = "x,y\n1,bee\n2,Cat\n3,ant\n4, BEE\n"
    dataset = read_file(content, multiclass=True)
    assert dataset.encoder.classes == ["ant", "BEE", "Cat"]
    assert dataset.objective.y == [1, 2, 0, 1]
    assert dataset.objective.class_count == 3
    assert read_file("x,y\n1,10\n2,9\n3,-1\n", multiclass=True).encoder.classes == [-1, 9, 10]


def test_trials_option_with_counts_gives_weighted_rows(read_file):
    content = "x,g,s,n,w,t\n1,a,1,3,2,.5\n2,b,0,4,1,.25\n9,c,0,0,1,0\n3,b,2,2,1,1\n"
    dataset = read_file(content, label="s", trials="n", weight="w", offset="t")
    assert get_columns_and_labels(dataset) == ([[1, 1, 2, 3], [0, 0, 1, 1]], [1, 0, 0, 1])
    assert dataset.objective.weights == [2, 4, 4, 2]
    assert list(dataset.objective.offsets) == [0.5, 0.5, 0.25, 1]
    assert dataset.line_numbers == [2, 2, 3, 5]
    assert dataset.get_binomial_counts() == [(1, 2, 2), (0, 4, 1), (2, 0, 1)]
    assert dataset.used_row_count == 3
    assert dataset.format_location(3).endswith("line 5")


@pytest.mark.parametrize("row", ["4,3", "-1,3", "0.5,4", "1,2.5", "1,0"])
def test_trials_option_with_invalid_counts_raises(read_file, row):
    with pytest.raises(InputError, match=r"line 3: .* is not a count of successes"):
        read_file(f"x,y,n\n1,1,2\n2,{row}\n", trials="n")


@pytest.mark.parametrize(
    "delimiter, thousands_separator, decimal", [("\t", ".", "comma"), (";", ",", "point")]
)
def test_number_with_two_groups_determines_thousands_separator(
    read_file, delimiter, thousands_separator, decimal
):
    content = "a|b|y\n1_234|1_234_567|0\n12_500|950|1\n".replace("|", delimiter).replace(
        "_", thousands_separator
    )
    with pytest.raises(InputError, match="ambiguous"):
        read_file(content)
    assert get_columns_and_labels(read_file(content, decimal=decimal))[0] == [
        [1234, 12500],
        [1234567, 950],
    ]
    assert get_columns_and_labels(read_file(content, ignore=["a"]))[0] == [[1234567, 950]]


def test_dot_among_numeric_labels_or_levels_is_missing(read_file):
    dataset = read_file("g,y\n1,0\n2,1\n.,1\n2,.\n", categorical=["g"], drop_missing=True)
    assert dataset.encoder.term_names == ["g=2"]
    assert dataset.encoder.classes == [0, 1]
    assert dataset.dropped_row_count == 2
    assert read_file("x,y\n1,-\n2,1\n").encoder.classes == [1, "-"]


@pytest.mark.parametrize(
    "content",
    [
        "a\tb\ty\n3\t1.5\t2\t0\n7\t2.5\t3\t1\n10\t4\t1\t0\n",
        '"a" "b" "note" "y"\n"1" 1.5 2 "a \\"b\\" c" 0\n"2" 2.5 3 "d" 1\n"3" 4 1 "\\"" 0\n',
        "# a b y\n1.5e+00 2 0\n2.5e+00 3 1\n4.0e+00 1 0\n",
    ],
    ids=["rows removed in R", "quotes escaped by R", "a header by savetxt"],
)
def test_reader_r_and_numpy_output_is_parsed(read_file, content):
    assert get_columns_and_labels(read_file(content, features=["a", "b"])) == (
        [[1.5, 2.5, 4], [2, 3, 1]],
        [0, 1, 0],
    )


def test_baseline_option_for_label_sets_first_class(read_file):
    content = "x,y\n1,a\n2,b\n3,c\n"
    dataset = read_file(content, multiclass=True, baseline={"y": "c"})
    assert dataset.encoder.classes == ["c", "a", "b"]
    assert dataset.objective.y == [1, 2, 0]
    assert read_file(content[:-4], baseline={"y": "b"}).encoder.classes == ["b", "a"]
    with pytest.raises(InputError, match='the baseline "d" is not among the labels'):
        read_file(content, multiclass=True, baseline={"y": "d"})


def test_option_value_starting_with_dash_suggests_equals_sign():
    assert "write it as --flag=value" in get_error_message("fit", "t.csv", "--missing", "-x,-y")


@pytest.mark.parametrize("seed", range(40))
def test_simple_line_splitting_equals_csv_module(write_file, monkeypatch, seed):
    rng = random.Random(seed)
    delimiter = rng.choice(",;\t|")
    cells = [*["1.5", "a b", "", "x ", "\x0c"] * 8, " 2", '"q\nr"', f'"s{delimiter}t"', 'u"']
    lines = [delimiter.join(rng.choices(cells, k=3)) for _ in range(30)]
    lines.insert(rng.randrange(30), rng.choice(["", delimiter, delimiter * 2, delimiter * 4]))
    path = write_file("\n".join([delimiter.join("abc"), *lines]) + rng.choice(["", "\n"]))

    def read_rows():
        table = open_table(path, Options("fit", delimiter=delimiter, header=True))
        batch = table.read_all(range(3))
        return list(batch.line_numbers), batch.cells, table.empty_line_numbers

    monkeypatch.setattr(csv_reader, "BATCH_ROWS", rng.randint(1, 4))
    actual = read_rows()
    monkeypatch.setattr(csv_reader, "BATCH_ROWS", 1000)
    monkeypatch.setattr(csv_reader.DelimitedTable, "_split_simple_lines", lambda *arguments: None)
    assert actual == read_rows()
