"""An error names its cause, and each of its suggestions succeeds when appended to the command."""

import random
import shlex
import subprocess
import sys

import pytest
from fixtures import run_fit_json, split_arguments
from helpers import (
    BREAST_CANCER_CSV,
    HARD_TABLES_DIRECTORY,
    PURELR_COMMAND,
    ROOT,
    generate_sample,
    get_error_message,
    parse_suggestions,
    run_command,
    write_csv,
)

import purelr
from purelr.cli.suggestions import quote_for_cmd, quote_for_posix
from purelr.solver import objective

BIRTHS_CSV = ROOT / "data/births.csv"
ADDRESS_SPACE_LIMIT_BYTES = 300_000_000


def check_suggestions_succeed(*arguments, status=1):
    """Check that `fit` with `arguments` exits with `status`, and succeeds with each suggestion.

    Return the error message on one line, and the suggestions.
    """
    message = run_command("fit", *arguments, status=status).stderr
    suggestions = parse_suggestions(message)
    for suggestion in suggestions:
        run_command("fit", *arguments, *shlex.split(suggestion))
    return " ".join(message.split()), suggestions


def get_fit_suggestions(*arguments):
    """Return the suggestions of `fit` with `arguments`, which must exit with status 2."""
    return parse_suggestions(get_error_message("fit", *arguments))


@pytest.fixture
def low_term_limit(monkeypatch):
    """Limit an unpenalized fit to 20 terms."""
    monkeypatch.setattr(objective, "MAX_UNPENALIZED_TERMS", 20)


# No optimum


def test_fit_separating_level_is_named_with_its_row_count():
    message, suggestions = check_suggestions_succeed(BIRTHS_CSV, "--drop-missing")
    assert 'The level "island" of "clinic" has 3 rows, all with the label "0". Merge' in message
    assert suggestions == ["--firth", "--ignore clinic"]


def test_fit_separating_baseline_with_tests_suggests_firth_without_tests():
    flags = ["--formula", "low ~ smoker + clinic", "--baseline", "clinic=island", "--tests"]
    message, suggestions = check_suggestions_succeed(BIRTHS_CSV, *flags)
    assert 'The baseline level "island" of "clinic" has 3 rows' in message
    assert suggestions == ["--firth --no-tests"]


@pytest.mark.slow
def test_fit_separating_combination_suggests_cross_validated_penalty():
    message, suggestions = check_suggestions_succeed(BREAST_CANCER_CSV)
    assert "a combination of" in message
    assert suggestions[0] == "--standardize --l2 cv"


@pytest.mark.parametrize(
    "table_name",
    [
        "collinear",
        "complete_separation",
        "constant_column",
        "quasi_separation",
        "decimal_collinear",
    ],
)
def test_fit_hard_table_has_several_suggestions(table_name):
    _, suggestions = check_suggestions_succeed(HARD_TABLES_DIRECTORY / f"{table_name}.csv")
    assert len(suggestions) >= 2


def test_fit_separated_and_collinear_suggests_both_flags(tmp_path):
    rows = [[i, 2 * i, i % 3, int(i > 0)] for i in range(8)]
    data_path = write_csv(tmp_path / "data.csv", ["a", "b", "c", "y"], rows)
    _, suggestions = check_suggestions_succeed(data_path)
    assert "--firth --drop-redundant" in suggestions


def test_fit_multiclass_level_without_one_class_is_named(tmp_path):
    rows = [["p", label] for label in "abcabc"] + [["q", label] for label in "abab"]
    data_path = write_csv(tmp_path / "data.csv", ["g", "y"], rows)
    message, suggestions = check_suggestions_succeed(data_path, "--multiclass")
    assert '"q" of "g" has 4 rows, none with the label "c"' in message
    assert suggestions == ["--standardize --l2 cv"]


def test_fit_multiclass_separated_class_is_named_with_threshold(tmp_path):
    rows = [[x, label] for x, label in enumerate("aaabcbccb")]
    data_path = write_csv(tmp_path / "data.csv", ["x", "y"], rows)
    message, _ = check_suggestions_succeed(data_path, "--multiclass")
    assert '"x" is > 2 in 6 rows, none with the label "a"' in message


def test_fit_lasso_duplicate_columns_suggests_ignoring_one(tmp_path):
    X, y = generate_sample(seed=0, row_count=60, feature_count=2)
    rows = [[a, b, a, label] for (a, b), label in zip(X, y)]
    data_path = write_csv(tmp_path / "data.csv", ["a", "b", "c", "y"], rows)
    message, suggestions = check_suggestions_succeed(data_path, "--l1", 0.01)
    assert '"a", "c" are collinear' in message
    assert suggestions[-1] == "--ignore c"


def test_fit_large_separated_table_suggests_penalty_before_firth(tmp_path):
    rows = [[f"a{i % 80}", int(i % 80 == 0 or i % 7 < 3)] for i in range(4000)]
    data_path = write_csv(tmp_path / "data.csv", ["g", "y"], rows)
    message = run_command("fit", data_path, status=1).stderr
    assert parse_suggestions(message)[:2] == ["--standardize --l2 cv", "--firth"]


def test_fit_separated_libsvm_file_has_several_suggestions(write_file):
    data_path = write_file("1 1:1 2:1\n0 2:1\n1 2:2\n0 2:3\n1 1:2\n0 2:2\n", "data.svm")
    _, suggestions = check_suggestions_succeed(data_path)
    assert len(suggestions) >= 2


def test_fit_penalty_with_tests_suggests_no_tests():
    data_path = HARD_TABLES_DIRECTORY / "control.csv"
    _, suggestions = check_suggestions_succeed(data_path, "--l2=1", "--tests", status=2)
    assert suggestions == ["--no-tests"]


def test_fit_in_python_suggests_keywords():
    keywords = {"drop_missing": True, "ignore": ["age"]}
    with pytest.raises(purelr.NoOptimum, match="Try: firth=True") as exception_info:
        purelr.fit(BIRTHS_CSV, **keywords)
    suggestions = exception_info.value.remedies
    models = [purelr.fit(BIRTHS_CSV, **{**keywords, **suggestion}) for suggestion in suggestions]
    assert [len(model.names) for model in models] == [5, 2]


# Shell quoting


@pytest.mark.parametrize("text", ["", "a b", "it's", '"', "$(x)`y`", "~", "a\\", "*", "größe"])
def test_quote_for_posix_round_trips_through_shlex(text):
    assert shlex.split(quote_for_posix(text)) == [text]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("a,b", "a,b"),
        ("", '""'),
        ("it's a&b", '"it\'s a&b"'),
        ('"a,b"', '"""a,b"""'),
        ("%PATH%", '^%"PATH"^%'),
        ("a b\\", '"a b\\\\"'),
    ],
)
def test_quote_for_cmd_escapes_special_characters(text, expected):
    assert quote_for_cmd(text) == expected


# Labels and columns


def test_fit_mistyped_label_suggestion_drops_row_and_keeps_label_column():
    (suggestion,) = get_fit_suggestions(*split_arguments("label_typo.csv"))
    result = run_fit_json(f"label_typo.csv {suggestion}")
    assert result["label"] == "outcome"
    assert (result["rows_used"], result["rows_dropped"]) == (59, 1)


def test_fit_mistyped_label_valid_in_another_column_has_no_suggestion(write_file):
    # Treating 2 as missing would also drop the rows where x is 2.
    labels = [i % 3 % 2 for i in range(60)]
    labels[9] = 2
    rows = "".join(f"{i % 7},{i % 2},{label}\n" for i, label in enumerate(labels))
    message = get_error_message("fit", write_file("x,smoker,outcome\n" + rows))
    assert "line 11" in message
    assert "Correct the value" in message
    assert not parse_suggestions(message)


def test_fit_continuous_label_lists_binary_columns_without_suggesting_them(write_file):
    rows = "".join(f"{i % 2},{i % 7},{i * 1.37}\n" for i in range(60))
    data_path = write_file("sick,x,income\n" + rows)
    message = get_error_message("fit", data_path)
    assert 'These columns have two values: "sick".' in message
    assert not parse_suggestions(message)
    assert not get_fit_suggestions(data_path, "--label", "income")


def test_fit_count_label_needs_failures_column_that_is_not_guessed():
    assert get_fit_suggestions(*split_arguments("yes_no_counts.csv --label yes")) == []
    result = run_fit_json("yes_no_counts.csv --label yes --failures no")
    assert result["coefficients"]["dose=low"] == pytest.approx(-1.353088092, abs=1e-9)
    assert result == run_fit_json("yes_no_counts.csv --formula 'cbind(yes, no) ~ site + dose'")


def test_fit_count_label_needs_trials_column_that_is_not_guessed():
    assert get_fit_suggestions(*split_arguments("counts.csv --label s")) == []
    result = run_fit_json("counts.csv --label s --trials n")
    assert result["p_values"]["x"] == pytest.approx(0.052, abs=5e-4)
    assert result == run_fit_json("counts.csv --formula 'cbind(s, n - s) ~ x'")


def test_fit_proportion_label_asks_for_counts():
    message = get_error_message("fit", *split_arguments("proportions.csv --label p --weight n"))
    assert "Replace proportions with counts" in message
    assert not parse_suggestions(message)


def test_fit_suggestion_omits_list_items_already_passed(write_file):
    rows = "".join(f"{i},n{i},{i % 5},{i % 2}\n" for i in range(20))
    data_path = write_file("id,name,x,y\n" + rows)
    assert get_fit_suggestions(data_path, "--ignore", "id") == ["--ignore name"]


# Limits


@pytest.mark.usefixtures("low_term_limit")
@pytest.mark.parametrize("flags", [[], ["--drop-redundant"], ["--tests"]])
@pytest.mark.parametrize("code_template", ["{}xx", "0{}"])
def test_fit_column_with_too_many_levels_is_named_first(code_template, flags, write_file):
    rng = random.Random(0)
    lines = ["zip,tv,web,y\n"]
    for i in range(240):
        zip_code = code_template.format(100 + i % 30)
        collinear_cells = rng.choice(["none,none", "some,little", "some,much", "all,little"])
        lines.append(f"{zip_code},{collinear_cells},{rng.randrange(2)}\n")
    data_path = write_file("".join(lines))
    message, suggestions = check_suggestions_succeed(data_path, *flags, status=2)
    assert 'column "zip"' in message
    assert suggestions


@pytest.mark.usefixtures("low_term_limit")
def test_fit_too_many_levels_in_total_names_column_with_most(write_file):
    rows = "".join(f"p{i % 11},q{i % 13},{i % 2}\n" for i in range(286))
    data_path = write_file("a,b,y\n" + rows)
    message = get_error_message("fit", data_path)
    assert 'column "b": its 13 levels' in message
    assert parse_suggestions(message)[0] == "--ignore b"
    assert "22 terms are too many" in get_error_message("fit", data_path, "--drop-redundant")


def test_fit_too_many_classes_names_limit(tmp_path):
    rows = [[i, f"c{i // 3}"] for i in range(3003)]
    data_path = write_csv(tmp_path / "data.csv", ["x", "y"], rows)
    assert "limit of 1,000" in get_error_message("fit", data_path, "--multiclass")


@pytest.mark.slow
def test_fit_firth_too_many_terms_names_limit_and_suggestion_succeeds(tmp_path):
    rng = random.Random(0)
    feature_names = [f"x{index}" for index in range(501)]
    rows = [[*(rng.random() for _ in feature_names), i % 2] for i in range(10)]
    data_path = write_csv(tmp_path / "data.csv", [*feature_names, "y"], rows)
    message = get_error_message("fit", data_path, "--firth")
    assert "limit is 500" in message
    run_command("fit", data_path, "--firth", *shlex.split(parse_suggestions(message)[0]))


@pytest.mark.slow
@pytest.mark.skipif(
    sys.platform != "linux" or sys.implementation.name != "cpython",
    reason="the limit is calibrated for CPython's address space on Linux",
)
@pytest.mark.parametrize("penalty_flags", [[], ["--l2", "1"]])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_fit_drop_redundant_checks_term_limit_before_allocating(
    write_file, is_sparse, penalty_flags
):
    import resource

    def limit_address_space():
        limits = (ADDRESS_SPACE_LIMIT_BYTES, ADDRESS_SPACE_LIMIT_BYTES)
        resource.setrlimit(resource.RLIMIT_AS, limits)

    flags = ["--drop-redundant", *penalty_flags]
    if is_sparse:
        lines = [f"{i % 2} {i + 1}:1 {20 * i + 2000}:2" for i in range(900)]
    else:
        lines = ["g,h,y", *(f"g{i % 150},h{i % 149},{i % 7 % 2}" for i in range(2000))]
        flags += ["--formula", "y ~ g*h"]
    process = subprocess.run(
        [*PURELR_COMMAND, "fit", write_file("\n".join(lines)), *flags],
        capture_output=True,
        text=True,
        cwd=ROOT,
        preexec_fn=limit_address_space,
    )
    assert process.returncode == 2
    assert "the limit is 1,000" in process.stderr
    assert "--no-drop-redundant" in parse_suggestions(process.stderr)[0]
