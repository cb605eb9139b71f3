"""The text and the structure of each type of report."""

import random

import pytest
from helpers import (
    BREAST_CANCER_CSV,
    HARD_TABLES_DIRECTORY,
    ROOT,
    generate_sample,
    replace_model_parts,
    run_command,
    run_json,
    write_csv,
)

import purelr

TWO_TERM_FIT = ["fit", BREAST_CANCER_CSV, "--features", "mean_radius,mean_texture"]


@pytest.fixture
def two_term_sample():
    """60 random rows of two features, and their labels."""
    return generate_sample(seed=0, row_count=60, feature_count=2)


def test_report_has_header_then_figures_then_tables(run_report):
    page = run_report(*TWO_TERM_FIT)
    assert [element.tag for element in page.body] == ["title", "header", "main", "section"]
    assert page.title == "Predicting whether diagnosis is malignant"
    assert "mean_radius and mean_texture, fitted to 569 rows" in page.header
    assert page.key_metrics == {"Error rate": "10.9%", "AUC": "0.952", "Log loss": "0.256"}
    # The baselines follow from 212 malignant rows of 569.
    assert "37.3% by always" in page.header
    assert "0.660 from" in page.header
    assert list(page.figures) == [
        "Odds ratios",
        "Decision boundary",
        "ROC curve",
        "Calibration",
        "Metrics by threshold",
    ]
    for forbidden_markup in ("<script", "<pre", "http", "src=", "href="):
        assert forbidden_markup not in page.html


def test_report_tables_match_notebook_html(save_report, two_term_sample):
    model = purelr.fit(*two_term_sample)
    evaluation = model.evaluate(*two_term_sample)
    page = save_report(model, evaluation, title="A <trial>")
    assert page.title == "A <trial>"
    for notebook_html in (model._repr_html_(), evaluation._repr_html_()):
        _, _, after_opening_tag = notebook_html.partition(">")
        assert after_opening_tag.removesuffix("</div>") in page.html

    coefficient_table, statistics_table, *_ = page.body.iter("table")
    heading_cells = coefficient_table.find("thead/tr")
    assert [cell.text for cell in heading_cells][:2] == ["term", "coefficient"]
    assert {cell.tag for cell in heading_cells} == {"th"}
    assert statistics_table.find("thead") is None
    assert [cell.tag for cell in statistics_table.find("tbody/tr")] == ["th", "td"]


def test_report_header_names_evaluated_rows(run_report, tmp_path):
    model_path = tmp_path / "model.json"
    assert "the training rows" in run_report(*TWO_TERM_FIT, "--out", model_path).header
    assert "the training rows" in run_report("evaluate", model_path, BREAST_CANCER_CSV).header
    test_path = tmp_path / "test.csv"
    test_path.write_text("\n".join(BREAST_CANCER_CSV.read_text().splitlines()[:101]) + "\n")
    for flags, row_count in ((["--holdout", 0.25], 142), (["--test", test_path], 100)):
        header = run_report(*TWO_TERM_FIT, *flags).header
        assert f"{row_count} rows held out" in header
        assert "training" not in header
    header = run_report("evaluate", model_path, test_path).header
    assert "100 rows of" in header
    assert "training" not in header
    assert "held" not in header


def test_report_header_of_holdout_of_counts_does_not_claim_whole_rows(run_report, tmp_path):
    rows = [[0, 60, 0], [0, 40, 1], [1, 30, 0], [1, 70, 1]]
    path = write_csv(tmp_path / "counts.csv", ["x", "n", "y"], rows)
    page = run_report("fit", path, "--weight", "n", "--weights-are", "counts", "--holdout", 0.2)
    assert "observations held out from 4 rows" in page.header


def test_report_defaults_to_holdout_and_shows_its_tables_once(run_report, save_report):
    model = purelr.fit(*generate_sample(seed=0, row_count=200, feature_count=3), holdout=0.3)
    page = save_report(model)
    assert page.key_metrics["AUC"] == f"{model.holdout.auc:.3f}"
    assert "ROC curve" in page.figures
    assert page.html.count("Brier score") == 1
    assert run_report(*TWO_TERM_FIT, "--holdout", 0.25).html.count("Brier score") == 1
    other_evaluation = model.evaluate(*generate_sample(seed=1, row_count=50, feature_count=3))
    assert save_report(model, other_evaluation).html.count("Brier score") == 2


def test_report_without_evaluation_shows_fit_statistics(save_report):
    page = save_report(purelr.load(ROOT / "tests/model-version-1.json"))
    assert page.key_metrics == {"Deviance": "24.5", "Pseudo-R²": "0.387"}
    assert list(page.figures) == ["Odds ratios"]


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [TWO_TERM_FIT, ["digits"]], ids=["fit", "digits"])
def test_report_has_cost_curve_only_with_trace(run_report, arguments):
    assert "Cost by iteration" not in run_report(*arguments).figures
    (plot,) = run_report(*arguments, "--trace").get_plots("Cost by iteration")
    assert len(plot.markers) == len(run_json(*arguments, "--trace")["trace"])


def test_report_of_firth_fit_has_no_cost_curve(run_report):
    assert "Cost by iteration" not in run_report(*TWO_TERM_FIT, "--firth", "--trace").figures


def test_report_shows_dropped_rows_and_selected_penalty(run_report):
    arguments = ["fit", ROOT / "data/births.csv", "--drop-missing", "--l1", "cv", "--standardize"]
    result = run_json(*arguments)
    page = run_report(*arguments)
    assert result["l1"] in [row["l1"] for row in result["cv"]]
    assert "dropped for a missing value: 6." in page.html
    (plot,) = page.get_plots("Penalty selection")
    (selected,) = (marker for marker in plot.markers if marker.color != plot.markers[0].color)
    assert len(plot.markers) == len(result["cv"])
    assert plot.read_log_x(selected.x) == pytest.approx(result["l1"], rel=0.03)


@pytest.mark.parametrize(
    "labels, flags", [(["<b>", "<i>"], []), (["<b>", "<i>", "<s>"], ["--multiclass"])]
)
def test_report_and_terminal_output_escape_names(run_report, tmp_path, labels, flags):
    names = ['<script>alert("1")</script>', "\x1b[2J&", "<u>"]
    rows = [[i % 5, i % 7, labels[i % len(labels)]] for i in range(40)]
    data_path = write_csv(tmp_path / "data.csv", names, rows)
    model_path = tmp_path / "model.json"
    fit_arguments = ["fit", data_path, *flags, "--out", model_path]
    evaluate_arguments = ["evaluate", model_path, data_path]
    for arguments in (fit_arguments, evaluate_arguments):
        assert "\x1b" not in run_command(*arguments).stdout
        page = run_report(*arguments)
        assert not {"script", "i", "s", "u"} & {element.tag for element in page.body.iter()}
        assert "<b>" not in page.html
        assert names[0] in page.header
        assert {"Decision boundary", "ROC curve", "Calibration"} < set(page.figures)


def test_report_truncates_long_name_in_plot_but_not_in_table(run_report, tmp_path):
    X, y = generate_sample(seed=0, row_count=50, feature_count=2)
    names = ["a" * 200 + "1", "a" * 200 + "2", "y"]
    rows = [[*features, label] for features, label in zip(X, y)]
    page = run_report("fit", write_csv(tmp_path / "data.csv", names, rows))
    plotted_names = [name.split()[0] for name in page.get_plots("Odds ratios")[0].row_names]
    assert sorted(name[-1] for name in plotted_names) == ["1", "2"]
    assert max(map(len, plotted_names)) < 70
    assert f">{names[0]}</th>" in page.html


def test_report_splits_wide_confusion_table_and_keeps_every_count(run_report, write_blobs):
    data_path = write_blobs(class_count=14, feature_count=3)
    page = run_report("fit", data_path, "--multiclass", "--l2", 0.1)
    tables = [table for table in page.body.iter("table") if "actual" in "".join(table.itertext())]
    assert [len(table.find("thead/tr")) for table in tables] == [7, 7, 3]
    assert sum(int(cell.text) for table in tables for cell in table.iter("td")) == 14 * 30


def test_digits_report_shows_weights_and_misclassified_images(run_report):
    page = run_report("digits")
    assert page.title == "Classifying handwritten 0s and 1s"
    assert "58 test images" in page.header
    assert page.key_metrics["Error rate"] == "3.45%"
    image_counts = {title: len(figure.findall(".//svg")) for title, figure in page.figures.items()}
    assert image_counts == {"Weights": 1, "Misclassified images": 2}
    assert "0_156.txt read as 1" in page.html


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_report_plots_are_invariant_to_column_scale(save_report, two_term_sample, scale):
    X, y = two_term_sample

    def make_page(rows):
        model = purelr.fit(rows, y)
        return save_report(model, model.evaluate(rows, y))

    original_page = make_page(X)
    scaled_page = make_page([[x1 * scale, x2] for x1, x2 in X])
    for title in ("Odds ratios", "Decision boundary"):
        (original_plot,) = original_page.get_plots(title)
        (scaled_plot,) = scaled_page.get_plots(title)
        assert original_plot.markers
        assert len(scaled_plot.x_ticks) > 1
        assert scaled_plot.markers == original_plot.markers
        assert scaled_plot.polygons == original_plot.polygons


@pytest.mark.parametrize("coefficient", [1e308, -1e308])
def test_report_clips_huge_coefficient(save_report, two_term_sample, coefficient):
    X, y = two_term_sample
    model = purelr.fit([[100 * x1, x2] for x1, x2 in X], y)
    theta = [[model.intercept, coefficient, model.coefficients[1]]]
    model = replace_model_parts(model, theta=theta)
    page = save_report(model, model.evaluate([[x1 * 1e-12, x2] for x1, x2 in X], y))
    assert "beyond 1e100" in page.get_caption("Odds ratios")
    marker = page.get_plots("Odds ratios")[0].markers[0]
    assert abs(marker.x - 50) > 40


@pytest.mark.parametrize(
    "formula, expected_titles",
    [
        ("y ~ 1", ["ROC curve", "Calibration"]),
        ("y ~ u + v + offset(u*v)", ["Odds ratios", "ROC curve", "Calibration"]),
    ],
)
def test_report_omits_inapplicable_figures(run_report, formula, expected_titles):
    page = run_report("fit", HARD_TABLES_DIRECTORY / "control.csv", "--formula", formula)
    assert list(page.figures) == [*expected_titles, "Metrics by threshold"]


def test_report_with_largest_floats_plots_every_region(save_report, two_term_sample):
    model = purelr.fit(*two_term_sample)
    model = replace_model_parts(model, theta=[[model.intercept, 1e-300, 1e308]])
    page = save_report(model, model.evaluate([[1.7e308, 0.0], [-1.7e308, 0.0]], [1, 0]))
    (plot,) = page.get_plots("Decision boundary")
    assert len(plot.markers) == 2
    assert all(polygon.vertices for polygon in plot.polygons)


def test_report_with_one_row_omits_auc_and_centers_marker(save_report, two_term_sample):
    model = purelr.fit(*two_term_sample)
    page = save_report(model, model.evaluate([[0.0, 3.0]], [1]))
    assert "ROC curve" not in page.figures
    assert "AUC" not in page.key_metrics
    (plot,) = page.get_plots("Decision boundary")
    assert [(marker.x, marker.y) for marker in plot.markers] == [(50, 50)]


@pytest.mark.parametrize("row_count", [6000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_report_with_many_rows_stays_small(save_report, row_count):
    model = purelr.fit(*generate_sample(seed=0, row_count=100, feature_count=2))
    rng = random.Random(0)
    X = [[rng.gauss(0, 1), rng.gauss(0, 1)] for _ in range(row_count)]
    y = [i % 2 for i in range(row_count)]
    page = save_report(model, model.evaluate(X, y))
    assert len(page.html) < 150_000
    assert f"1,500 of {row_count:,}" in page.get_caption("Decision boundary")


def test_report_header_has_intervals_calibration_and_cross_validated_auc(save_report):
    model = purelr.fit(*generate_sample(0, 300, 3), holdout=0.5, cross_validate=True)
    page = save_report(model)
    assert page.key_metrics["Calibration slope"] == f"{model.holdout.calibration_slope:.2f}"
    assert page.key_metrics["Cross-validated AUC"] == f"{model.cross_validated['auc']['mean']:.3f}"
    low, high = model.holdout.intervals["auc"]
    assert f"95% CI {low:.3f} to {high:.3f}" in page.header
    assert f"intercept {model.holdout.calibration_intercept:.2f}" in page.get_caption("Calibration")


def test_report_of_model_imported_without_data_has_metrics_only_if_evaluated(save_report, tmp_path):
    coefficients_path = write_csv(tmp_path / "c.csv", ["term", "b"], [["intercept", 0], ["a", 1]])
    run_command("import", coefficients_path, "--out", tmp_path / "model.json")
    model = purelr.load(tmp_path / "model.json")
    page = save_report(model)
    assert "without labeled data" in page.header
    assert page.key_metrics == {}
    page = save_report(model, model.evaluate({"a": [-1, 1, 2, 3]}, [0, 1, 0, 1]))
    assert page.key_metrics["AUC"] == "0.750"
