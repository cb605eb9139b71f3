"""A column has one role, and unnamed columns follow the order of the training table."""

import pytest
from fixtures import expect_input_error, load_typed_columns, split_arguments
from helpers import FAULTS_DIRECTORY, get_error_message, run_command, run_json, write_csv

import purelr

OFFSET_CSV = FAULTS_DIRECTORY / "offset.csv"


def test_offset_in_formula_is_added_once_and_cannot_be_set_again(tmp_path):
    model_path = tmp_path / "m"
    fit_arguments = ["fit", OFFSET_CSV, "--formula", "y ~ x + offset(t)"]
    run_command(*fit_arguments, "--out", model_path)
    probabilities = run_json("predict", model_path, OFFSET_CSV)["probabilities"]
    assert probabilities[0] == pytest.approx(0.1839, abs=5e-5)
    for command in ("predict", "evaluate"):
        message = get_error_message(command, model_path, OFFSET_CSV, "--offset", "t")
        assert "already adds its offset" in message
    message = get_error_message("verify", model_path, OFFSET_CSV, "--offset", "t")
    assert "differs from the saved model" in message
    assert "one role" in get_error_message(*fit_arguments, "--offset", "t")


def test_role_absent_from_fit_cannot_be_added(tmp_path):
    model_path = tmp_path / "m"
    run_command("fit", OFFSET_CSV, "--features", "x", "--out", model_path)
    paths = [model_path, OFFSET_CSV]
    assert "fitted with no offset" in get_error_message("predict", *paths, "--offset", "t")
    assert "fitted with no trials" in get_error_message("evaluate", *paths, "--trials", "t")


def test_offset_can_be_remapped_except_to_feature():
    columns = load_typed_columns("offset.csv")
    model = purelr.fit(columns, "y", offset="t")
    renamed_columns = {"x": columns["x"], "u": columns["t"]}
    assert model.log_odds(renamed_columns, offset="u") == model.log_odds(columns)
    assert model.log_odds(renamed_columns, offset=columns["t"]) == model.log_odds(columns)
    with expect_input_error("one role"):
        model.log_odds(columns, offset="x")


@pytest.mark.parametrize("role", ["offset", "trials", "failures"])
def test_role_array_is_not_confused_with_column_of_same_name(role, tmp_path):
    X = {"x": [1, 2, 3, 4, 5, 6], role: [3, 1, 2, 5, 4, 4]}
    y = [0, 1, 0, 1, 1, 0]
    role_keywords = {role: [1, 2, 1, 2, 3, 1]}
    purelr.fit(X, y, l2=1, **role_keywords).save(tmp_path / "m")
    model = purelr.load(tmp_path / "m")
    assert model.names == ["x", role]
    with expect_input_error(f"{role} is missing"):
        if role == "offset":
            model.predict(X)
        else:
            model.evaluate(X, y)
    assert model.verify(X, y, **role_keywords)


@pytest.mark.parametrize(
    "flags",
    [
        "--trials n --weight n",
        "--trials n --offset n",
        "--failures n --cluster n",
        "--weight n --features x,n",
        "--trials n --formula 's ~ x + n'",
    ],
)
def test_fit_with_two_roles_for_one_column_fails(flags):
    arguments = split_arguments(f"counts.csv --label s {flags}")
    assert "one role" in get_error_message("fit", *arguments)


def test_predict_with_unnamed_columns_uses_training_table_order(tmp_path):
    columns = load_typed_columns()
    X = {"b": columns["b"], "a": columns["a"]}
    rows = list(zip(columns["b"], columns["a"]))
    purelr.fit(X, columns["y"], features=["a", "b"]).save(tmp_path / "m")
    assert purelr.load(tmp_path / "m").predict_proba(rows)[0] == pytest.approx(0.4244, abs=5e-5)

    wider_model = purelr.fit({**X, "c": columns["c"]}, columns["y"], features=["a", "b"])
    with expect_input_error("may be in the order"):
        wider_model.predict(rows)


def test_predict_with_headerless_file_of_wrong_width_fails():
    flags = "no_header_train.csv --no-header --label x1 --ignore x3 --predict no_header_new.csv"
    assert "has 2 columns" in get_error_message("fit", *split_arguments(flags))


def test_predict_with_headerless_file_may_omit_trailing_label(tmp_path):
    labeled_rows = [[i, i % 4, i % 3 % 2] for i in range(12)]
    unlabeled_rows = [row[:2] for row in labeled_rows]
    labeled_path = write_csv(tmp_path / "train", labeled_rows[0], labeled_rows[1:])
    unlabeled_path = write_csv(tmp_path / "new", unlabeled_rows[0], unlabeled_rows[1:])
    arguments = ["fit", labeled_path, "--no-header", "--ignore", "x1", "--predict"]
    expected = run_command(*arguments, labeled_path).stdout
    assert run_command(*arguments, unlabeled_path).stdout == expected
