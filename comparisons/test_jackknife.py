"""CR3 and HC3 standard errors against clubSandwich, R's sandwich, and their NumPy definitions."""

import json
import subprocess

import numpy as np
import pytest
from helpers import ROOT, run_json, write_csv
from scipy import stats

import purelr

ROW_COUNT = 240


@pytest.fixture(scope="module")
def sites_csv(tmp_path_factory):
    """Rows in 9 uneven sites, with a site-level treatment, counts, an offset and weights."""
    rng = np.random.default_rng(0)
    sites = rng.choice(9, ROW_COUNT, p=np.arange(2, 11) / 54)
    x = rng.normal(size=ROW_COUNT)
    probabilities = 1 / (1 + np.exp(-x / 2 - rng.normal(0, 0.4, 9)[sites]))
    successes = rng.binomial(6, probabilities)
    columns = {
        "site": [f"s{site}" for site in sites],
        "treated": sites % 2,
        "x": x,
        "t": rng.random(ROW_COUNT),
        "w": rng.lognormal(0, 1, ROW_COUNT),
        "yes": successes,
        "no": 6 - successes,
        "y": rng.binomial(1, probabilities),
    }
    return write_csv(tmp_path_factory.mktemp("sites") / "d.csv", columns, zip(*columns.values()))


def evaluate_in_r(path, formula, result, arguments=""):
    """Return the R expression `result`, where m is the glm of `formula` on the table d."""
    script = f"""
        d <- read.csv("{path}")
        m <- suppressWarnings(glm({formula}, binomial, d{arguments}, epsilon = 1e-15))
        m <- suppressWarnings(update(m, start = coef(m)))  # Its weights are then the optimum's.
        cat(jsonlite::toJSON({result}, digits = NA))
    """
    process = subprocess.run(["Rscript", "-"], input=script, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def assert_matches_club_sandwich(path, formula, cluster, r_formula=None):
    """Assert that the fit of `formula` to `path` has clubSandwich's tests for `r_formula`."""
    test = f'clubSandwich::coef_test(m, "CR3", cluster = d${cluster}, test = "Satterthwaite")'
    expected = evaluate_in_r(path, r_formula or formula, f"as.list({test})")
    actual = run_json("fit", path, "--formula", formula, "--cluster", cluster)
    for key, r_key in [("std_errors", "SE"), ("df", "df_Satt"), ("p_values", "p_Satt")]:
        assert list(actual[key].values()) == pytest.approx(expected[r_key], rel=1e-7)


@pytest.mark.parametrize(
    "formula",
    ["y ~ treated * x", "y ~ treated + x + offset(t)", "cbind(yes, no) ~ treated + x", "y ~ 0 + x"],
)
def test_cr3_matches_club_sandwich(sites_csv, formula):
    assert_matches_club_sandwich(sites_csv, formula, "site")


def test_cr3_with_many_cluster_level_terms_matches_club_sandwich():
    formula = "died ~ programme + teaching + beds + region + age"
    assert_matches_club_sandwich(ROOT / "tests/training/hospitals.csv", formula, "hospital")


def test_cr3_with_cluster_fixed_effects_matches_club_sandwich_on_centered_terms(sites_csv):
    """clubSandwich needs I − H_g to be invertible, so R absorbs the fixed effects.

    It centers the terms within each cluster, and fits the working response by weighted least
    squares. The other coefficients, their residuals and their tests are unchanged by that.
    """
    result = """{
        v <- m$weights
        center <- function(u) sqrt(v) * (u - ave(u * v, d$site) / ave(v, d$site))
        response <- predict(m) + m$residuals
        working <- data.frame(z = center(response), x = center(d$x), t = center(d$t))
        absorbed <- lm(z ~ 0 + x + t, working)
        as.list(clubSandwich::coef_test(absorbed, "CR3", cluster = d$site, test = "Satterthwaite"))
    }"""
    expected = evaluate_in_r(sites_csv, "y ~ x + t + site", result)
    columns = np.genfromtxt(sites_csv, delimiter=",", names=True, dtype=None, encoding="utf-8")
    features = {name: columns[name].tolist() for name in ("x", "t", "site")}
    model = purelr.fit(features, columns["y"], cluster=columns["site"])
    for index, name in enumerate(["x", "t"]):
        assert model.std_errors[name] == pytest.approx(expected["SE"][index], rel=1e-7)
        assert model.df[name] == pytest.approx(expected["df_Satt"][index], rel=1e-7)
    assert [name for name, p in model.p_values.items() if p is not None] == ["x", "t"]


@pytest.mark.parametrize("formula", ["y ~ treated + x + offset(t)", "cbind(yes, no) ~ treated + x"])
def test_default_covariance_with_sampling_weights_matches_hc3_in_r(sites_csv, formula):
    expected = evaluate_in_r(sites_csv, formula, 'sandwich::vcovHC(m, "HC3")', ", weights = w")
    actual = run_json("fit", sites_csv, "--formula", formula, "--weight", "w")
    assert actual["covariance"] == pytest.approx(np.array(expected), rel=1e-7)


def compute_group_derivatives(model, X, y, weights, groups):
    """Return each group's Hessian and score, in the coefficients of `model`."""
    block_count = len(model.classes) - 1
    rows = np.column_stack([np.ones(len(X)), X])
    probabilities = np.array(model.predict_proba(X)).reshape(len(X), -1)[:, -block_count:]
    residuals = np.eye(block_count + 1)[y, 1:] - probabilities
    size = rows.shape[1] * block_count
    hessians = np.zeros((max(groups) + 1, size, size))
    scores = np.zeros((max(groups) + 1, size))
    for g, w, p, r, x in zip(groups, weights, probabilities, residuals, rows):
        hessians[g] += w * np.kron(np.diag(p) - np.outer(p, p), np.outer(x, x))
        scores[g] += w * np.kron(r, x)
    return hessians, scores


@pytest.mark.parametrize("class_count", [2, 3, 4])
@pytest.mark.parametrize("cluster_count", [7, 30, 150])
@pytest.mark.parametrize("special_term", ["none", "one-cluster", "nearly-one-cluster"])
def test_weighted_cr3_matches_definition(class_count, cluster_count, special_term):
    rng = np.random.default_rng(cluster_count)
    clusters = np.concatenate([np.zeros(60, int), np.arange(300) % cluster_count])
    X = np.column_stack([clusters % 2, rng.normal(3, 1, (360, 2))])
    if special_term != "none":
        noise_scale = 0 if special_term == "one-cluster" else 1e-3
        X[:, 2] = (clusters == 0) + noise_scale * rng.normal(size=360)
    y = rng.integers(0, class_count, 360)
    weights = rng.uniform(0.5, 3, 360)
    model = purelr.fit(X, y, weights=weights, cluster=clusters, multiclass=True)

    hessians, scores = compute_group_derivatives(model, X, y, weights, clusters)
    H = hessians.sum(axis=0)
    inverses = np.linalg.pinv(H - hessians, rcond=1e-12, hermitian=True)
    for c, row, actual_df in zip(np.eye(len(H)), model.table(), model.inference.degrees_of_freedom):
        u = inverses @ c
        is_estimable = np.allclose(np.einsum("gij,gj->gi", H - hessians, u), c, atol=1e-6)
        assert (row["p"] is not None) == is_estimable
        if not is_estimable:
            continue
        v = np.einsum("gij,gj->gi", hessians, u)
        B = np.diag((u * v).sum(axis=1)) - v @ np.linalg.solve(H, v.T)
        df = np.trace(B) ** 2 / (B * B).sum()
        std_error = np.linalg.norm((u * scores).sum(axis=1))
        # Where the leverage is nearly 1, NumPy's own B loses about half of its digits.
        tolerance = 1e-3 if special_term == "nearly-one-cluster" else 1e-8
        assert row["std_error"] == pytest.approx(std_error, rel=tolerance)
        assert actual_df == pytest.approx(df, rel=tolerance)
        assert row["p"] == pytest.approx(2 * stats.t.sf(abs(row["z"]), actual_df))
        margin = stats.t.ppf(0.975, actual_df) * row["std_error"]
        assert row["high"] - row["coefficient"] == pytest.approx(margin)


@pytest.mark.parametrize("class_count", [2, 3, 4])
def test_hc3_matches_definition(class_count):
    rng = np.random.default_rng(class_count)
    X = np.column_stack([rng.random(200) < 0.3, rng.normal(3, 1, (200, 2))])
    y = rng.integers(0, class_count, 200)
    weights = rng.lognormal(0, 1.5, 200)
    model = purelr.fit(X, y, weights=weights, multiclass=True)

    hessians, scores = compute_group_derivatives(model, X, y, weights, range(200))
    influences = np.linalg.solve(hessians.sum(axis=0) - hessians, scores[..., None])[..., 0]
    assert model.covariance == pytest.approx(influences.T @ influences, rel=1e-8)
    df = 2 * (influences**2).sum(axis=0) ** 2 / (influences**4).sum(axis=0) - 1
    assert model.inference.degrees_of_freedom == pytest.approx(df, rel=1e-8)
