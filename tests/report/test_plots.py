"""The marks in each plot, measured against its tick labels, equal the model's values."""

import math
import random
import statistics

import pytest
from helpers import BREAST_CANCER_CSV, ROOT, generate_sample, replace_model_parts, run_json

import purelr
from purelr.report.axis import Axis
from purelr.report.decision_boundary import CLASS_COLORS
from purelr.stats.metrics import compute_wilson_interval

FOREST_PLOT = "Odds ratios"
ROWS_PER_CLASS = 30  # In the tables of `write_blobs`.


def compute_polygon_area(vertices):
    """Return the area of the polygon `vertices`, by the shoelace formula."""
    edges = zip(vertices, vertices[1:] + vertices[:1])
    return abs(sum(x0 * y1 - y0 * x1 for (x0, y0), (x1, y1) in edges)) / 2


def test_forest_plot_scales_numeric_terms_by_standard_deviation(save_report):
    X, y = generate_sample(seed=1, row_count=300, feature_count=2)
    table = {
        "dose": [1000 * x1 for x1, _ in X],
        "site": ["b" if x2 > 0.8 else "a" for _, x2 in X],
    }
    model = purelr.fit(table, y)
    page = save_report(model)
    (plot,) = page.get_plots(FOREST_PLOT)
    deviation = statistics.pstdev(table["dose"])
    term_and_increment_by_row_name = {
        f"dose (+{deviation:.3g})": ("dose", deviation),
        "site=b": ("site=b", 1),
    }
    assert set(plot.row_names) == set(term_and_increment_by_row_name)
    assert "one standard deviation" in page.get_caption(FOREST_PLOT)

    for row_name, marker, line in zip(plot.row_names, plot.markers, plot.lines):
        term, increment = term_and_increment_by_row_name[row_name]
        log_odds_ratios = [math.log(model.odds_ratios[term]), *model.intervals[term]]
        expected = [math.exp(increment * value) for value in log_odds_ratios]
        (low_x, _), (high_x, _) = line.points
        actual = [plot.read_log_x(x) for x in (marker.x, low_x, high_x)]
        assert actual == pytest.approx(expected, rel=0.02)
        assert not line.is_dashed


@pytest.mark.parametrize("flags", [["--l1", 0.003], ["--l1", 0.01, "--standardize"]])
def test_forest_plot_of_lasso_counts_zeros_and_sorts_by_magnitude(run_report, flags):
    coefficients = run_json("fit", BREAST_CANCER_CSV, *flags)["coefficients"]
    nonzero_terms = {name for name, coefficient in coefficients.items() if coefficient}
    page = run_report("fit", BREAST_CANCER_CSV, *flags)
    (plot,) = page.get_plots(FOREST_PLOT)
    assert {name.split()[0] for name in plot.row_names} == nonzero_terms
    assert not plot.lines
    zero_count = 30 - len(nonzero_terms)
    assert f"not plotted: {zero_count} of the 30 terms" in page.get_caption(FOREST_PLOT)
    magnitudes = [abs(math.log(plot.read_log_x(marker.x))) for marker in plot.markers]
    assert magnitudes == pytest.approx(sorted(magnitudes, reverse=True), abs=0.03)
    assert 1 < magnitudes[0] < 12


def test_forest_plot_with_many_terms_shows_largest_effects(run_report):
    page = run_report("fit", BREAST_CANCER_CSV, "--l2", 0.1)
    assert len(page.get_plots(FOREST_PLOT)[0].markers) == 25
    assert "25 largest of 30" in page.get_caption(FOREST_PLOT)


def test_forest_plot_with_all_zero_coefficients_has_only_caption(run_report):
    page = run_report("fit", BREAST_CANCER_CSV, "--l1", 10, "--standardize")
    assert not page.get_plots(FOREST_PLOT)
    assert "30 of the 30 terms" in page.get_caption(FOREST_PLOT)


def test_forest_plot_unknown_bound_is_dashed_to_edge(save_report):
    model = purelr.fit(*generate_sample(seed=0, row_count=60, feature_count=1), profile=True)
    intercept_interval, (low, _) = model.inference.profile_intervals
    inference = model.inference._replace(profile_intervals=[intercept_interval, (low, None)])
    page = save_report(replace_model_parts(model, inference=inference))
    (line,) = page.get_plots(FOREST_PLOT)[0].lines
    _, (high_x, _) = line.points
    assert high_x == 100
    assert line.is_dashed
    assert "profile-likelihood intervals" in page.get_caption(FOREST_PLOT)
    assert "no bound was found" in page.get_caption(FOREST_PLOT)


def test_forest_plot_without_standard_deviations_uses_separate_scales(save_report):
    page = save_report(purelr.load(ROOT / "tests/model-version-1.json"))
    (plot,) = page.get_plots(FOREST_PLOT)
    assert plot.row_names == ["dose ×1.649", "site=south ×7.389"]
    assert list(plot.x_ticks.values()) == ["1"]
    assert plot.markers[0].x == plot.markers[1].x  # Both have z = 2, though their units differ.
    assert "per unit" in page.get_caption(FOREST_PLOT)
    assert "increase of one" not in page.get_caption(FOREST_PLOT)


def test_multiclass_panels_have_identical_axes(run_report, write_blobs):
    page = run_report("fit", write_blobs(class_count=6, feature_count=3), "--multiclass")
    assert "relative to a," in page.get_caption(FOREST_PLOT)
    assert page.html.count(", against a:") == 5
    for title, panel_count in ((FOREST_PLOT, 5), ("ROC curve", 6), ("Calibration", 6)):
        plots = page.get_plots(title)
        assert len(plots) == panel_count
        first_plot, *other_plots = plots
        assert len(first_plot.x_ticks) > 1
        for plot in other_plots:
            assert plot.x_ticks == first_plot.x_ticks
            assert plot.y_ticks == first_plot.y_ticks
            assert plot.row_names == first_plot.row_names
            assert plot.lines != first_plot.lines


@pytest.mark.parametrize("class_count, threshold", [(2, 0.5), (2, 0.8), (3, None), (6, None)])
def test_decision_regions_match_predictions(save_report, write_blobs, class_count, threshold):
    data_path = write_blobs(class_count, feature_count=2)
    model = purelr.fit(data_path, multiclass=class_count > 2)
    page = save_report(model, model.evaluate(data_path, threshold=threshold))
    (plot,) = page.get_plots("Decision boundary")
    marker_colors = [marker.color for marker in plot.markers]
    for color in CLASS_COLORS[:class_count]:
        assert marker_colors.count(color) == ROWS_PER_CLASS

    total_area = 0
    for vertices, color in plot.polygons:
        if not vertices:
            continue
        # Move each vertex toward the center, so that it is strictly inside the region.
        center_x, center_y = map(statistics.fmean, zip(*vertices))
        interior_points = [
            [plot.read_x(0.9 * x + 0.1 * center_x), plot.read_y(0.9 * y + 0.1 * center_y)]
            for x, y in vertices
        ]
        expected_label = model.classes[CLASS_COLORS.index(color)]
        assert set(model.predict(interior_points, threshold)) == {expected_label}
        total_area += compute_polygon_area(vertices)
    assert total_area == pytest.approx(100 * 100, rel=0.01)


def test_confusion_matrix_has_actual_rows_and_predicted_columns(save_report, write_blobs):
    data_path = write_blobs(class_count=4, feature_count=3)
    model = purelr.fit(data_path, multiclass=True)
    evaluation = model.evaluate(data_path)
    (plot,) = save_report(model, evaluation).get_plots("Confusion matrix")

    row_height = 100 / 4
    plotted_counts = {}
    for (x, y), text in plot.annotations.items():
        actual = plot.row_names[int(y // row_height)]
        plotted_counts[actual, plot.x_ticks[x]] = int(text)
    expected_counts = {
        (actual, predicted): count
        for actual, row in evaluation.confusion.items()
        for predicted, count in row.items()
        if count
    }
    transposed_counts = {key[::-1]: count for key, count in expected_counts.items()}
    assert plotted_counts == expected_counts
    assert plotted_counts != transposed_counts
    expected_opacities = [0.1 + 0.9 * count / ROWS_PER_CLASS for count in expected_counts.values()]
    assert plot.opacities == pytest.approx(expected_opacities, abs=0.006)


def test_roc_curve_area_equals_auc(save_report):
    X, y = generate_sample(seed=0, row_count=2000, feature_count=3)
    model = purelr.fit(X, y)
    evaluation = model.evaluate(X, y)
    (plot,) = save_report(model, evaluation).get_plots("ROC curve")
    curve = [(plot.read_x(left), plot.read_y(top)) for left, top in plot.lines[0].points]
    area = sum((x1 - x0) * (y0 + y1) / 2 for (x0, y0), (x1, y1) in zip(curve, curve[1:]))
    assert area == pytest.approx(evaluation.auc, abs=0.004)
    assert len(curve) < 600


def test_wilson_interval_matches_r():
    # From R 4.2: prop.test(3, 10, correct = FALSE)$conf.int
    assert compute_wilson_interval(0.3, 10) == pytest.approx((0.1077913, 0.6032219), abs=1e-7)


@pytest.mark.parametrize(
    "y, role_columns, keywords, sample_size",
    [
        ([1, 1, 0, 0], {}, {}, 4),
        ([1, 1, 0, 0], {"weights": [10] * 4}, {"weights_are": "counts"}, 40),
        ([1, 1, 0, 0], {"weights": [10] * 4}, {}, 4),
        ([1, 1, 0, 0], {"weights": [10] * 4}, {"errors": "robust"}, 4),
        ([1, 1, 0, 0], {"weights": [1000.5] * 4}, {}, 4),
        ([1, 1, 0, 0], {"weights": [1.5e-200, 4.5e-200] * 2}, {}, 3.2),
        ([1, 1, 0, 0], {"weights": [10.5, 31.5] * 2}, {"errors": "model"}, 84),
        ([5, 15], {"trials": [20, 20]}, {}, 40),
        ([5, 15], {"trials": [20, 20], "weights": [7.5, 7.5]}, {}, 40),
    ],
)
def test_calibration_interval_is_narrowed_only_by_counts(
    save_report, y, role_columns, keywords, sample_size
):
    table = {"y": y, **role_columns}
    column_name_by_role = {role: role for role in role_columns}
    model = purelr.fit(table, formula="y ~ 1", **column_name_by_role, **keywords)
    (plot,) = save_report(model, model.evaluate(table)).get_plots("Calibration")
    (line,) = plot.lines
    interval = [plot.read_y(top) for _, top in line.points]
    assert interval == pytest.approx(compute_wilson_interval(0.5, sample_size), abs=0.003)


@pytest.mark.parametrize("is_log", [False, True])
def test_choose_ticks_on_random_ranges_gives_two_or_more_accurate_labels(is_log):
    rng = random.Random(0)
    for _ in range(500):
        if is_log:
            limits = [sign * min(230, 10 ** rng.uniform(-3, 2.5)) for sign in (-1, 1)]
        else:
            low = rng.gauss(0, 1) * 10 ** rng.randrange(5)
            unit = 10.0 ** rng.randrange(-290, 290)
            limits = [low * unit, (low + rng.uniform(1, 10)) * unit]
        axis = Axis(limits)
        ticks = axis.choose_ticks(width_chars=20 if is_log else 40, is_log=is_log)
        assert len(ticks) >= 2, limits
        for value, label in ticks.items():
            labeled_value = math.log(float(label)) if is_log else float(label)
            position = axis.normalize_value(value)
            assert 0 <= position <= 1
            assert axis.normalize_value(labeled_value) == pytest.approx(position, abs=1e-6)


@pytest.mark.parametrize("threshold", [0.3, "recall=0.9"])
def test_threshold_plot_matches_evaluations_and_marks_chosen_threshold(save_report, threshold):
    X, y = generate_sample(seed=0, row_count=80, feature_count=3)
    model = purelr.fit(X, y, threshold=threshold)
    evaluation = model.evaluate(X, y)
    (plot,) = save_report(model, evaluation).get_plots("Metrics by threshold")
    expected_rates = [evaluation.precision, evaluation.recall, evaluation.specificity]
    assert [plot.read_y(dot.y) for dot in plot.markers] == pytest.approx(expected_rates, abs=0.003)
    assert plot.read_x(plot.markers[0].x) == pytest.approx(model.threshold, abs=0.003)
    (precision_line,) = plot.lines
    assert plot.markers[0][:2] in precision_line.points
    assert plot.read_y(precision_line.points[0][1]) == pytest.approx(sum(y) / 80, abs=0.003)


def test_calibration_plot_with_clusters_has_no_intervals(save_report):
    X, y = generate_sample(seed=0, row_count=80, feature_count=3)
    model = purelr.fit(X, y, cluster=[i % 8 for i in range(80)])
    (plot,) = save_report(model, model.evaluate(X, y)).get_plots("Calibration")
    assert len(plot.markers) == 10
    assert plot.lines == []
