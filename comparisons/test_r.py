"""Every reported statistic compared with R, on real data. It needs MASS, brglm2 and glmnet."""

import json
import subprocess

import pytest
from helpers import BREAST_CANCER_CSV, run_json

TABLES = """
birthwt <- transform(MASS::birthwt, race = c("white", "black", "other")[race], bwt = NULL)
esoph <- with(esoph, data.frame(age = as.character(agegp), alcohol = paste0("a", unclass(alcgp)),
    tobacco = unclass(tobgp) + 0, cases = ncases, n = ncases + ncontrols, w = 1 + 1:88 %% 3))
esoph$age <- paste0("from", substr(esoph$age, 1, 2))
tables <- list(birthwt = birthwt, esoph = esoph, menarche = MASS::menarche,
    bacteria = MASS::bacteria[c("y", "ap", "trt", "week")], endometrial = brglm2::endometrial)
tables$bacteria$trt <- c("placebo", "drug", "extra")[tables$bacteria$trt]
for (name in names(tables)) write.csv(tables[[name]], paste0(name, ".csv"), row.names = FALSE)
"""
STATISTICS = """
s <- summary(m)$coefficients
out <- list(coefficients = s[, 1], std_errors = s[, 2], p_values = s[, 4], aic = AIC(m),
    deviance = deviance(m), null_deviance = m$null.deviance, log_likelihood = c(logLik(m)),
    covariance = vcov(m, complete = FALSE), intervals = na.omit(confint.default(m)),
    fitted = fitted(m))
out$intervals <- matrix(out$intervals, ncol = 2)
"""
# confint interpolates between refits, to about 1e-4. This solves for the same endpoints.
EXACT_PROFILE = """
X <- model.matrix(m)
fixed <- if (is.null(m$offset)) 0 else m$offset
end <- function(j, side) {
    rise <- function(b) glm.fit(X[, -j, drop = FALSE], m$y, m$prior.weights, family = binomial(),
        offset = fixed + b * X[, j], control = tight)$deviance - deviance(m) - qchisq(0.95, 1)
    uniroot(rise, coef(m)[j] + c(0, 4 * side * s[j, 2]), tol = 1e-13)$root
}
out$profile <- t(sapply(seq_len(ncol(X)), function(j) c(end(j, -1), end(j, 1))))
out$confint <- suppressMessages(confint(m))
"""
# table, R's formula and other arguments, and purelr's flags
MODELS = [
    ("birthwt", "low ~ age + lwt + race + smoke + ht + ui", "", []),
    ("birthwt", "low ~ age * smoke + log(lwt) + I(age^2) + race", "", []),
    ("birthwt", "low ~ race * smoke + offset(lwt / 100)", "", []),
    ("birthwt", "low ~ age + smoke - 1", "", []),
    ("birthwt", "low ~ age + smoke - 1", ", offset = ptl + 0", ["--offset", "ptl"]),
    ("birthwt", "low ~ age + race", ", offset = ptl + 0", ["--offset", "ptl"]),
    ("menarche", "Menarche ~ Age", "", ["--trials", "Total"]),
    ("esoph", "cases ~ age + alcohol + tobacco", "", ["--trials", "n"]),
    (
        "esoph",
        "cases ~ alcohol + offset(tobacco)",
        ", weights = w",
        ["--trials=n", "--weight=w", "--weights-are=counts"],
    ),
]


def run_r(script, data_directory):
    process = subprocess.run(
        ["Rscript", "-"], input=script, cwd=data_directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_r_json(script, data_directory):
    return json.loads(
        run_r(f"{script}\ncat(jsonlite::toJSON(out, digits = I(17)))", data_directory)
    )


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables")
    run_r(TABLES, path)
    return path


def fit_glm(data_directory, table, formula, arguments, extra_script="", control="epsilon = 1e-14"):
    formula = formula.replace("Menarche ~", "cbind(Menarche, Total - Menarche) ~")
    formula = formula.replace("cases ~", "cbind(cases, n - cases) ~")
    # R's standard errors are from the iterate before the last, so fit again from the optimum.
    script = f"""
        tight <- list(maxit = 1000, {control})
        d <- read.csv("{table}.csv", stringsAsFactors = TRUE)
        m <- glm({formula}, binomial, d, control = tight {arguments})
        m <- update(m, start = replace(coef(m), is.na(coef(m)), 0))
    """
    return run_r_json(script + STATISTICS + extra_script, data_directory)


def flatten_rows(rows):
    return [value for row in rows for value in row]


def assert_same_statistics(actual, expected):
    by_term = {"intercept": actual["intercept"], **actual["coefficients"]}
    actual = {**actual, "coefficients": {term: by_term[term] for term in actual["std_errors"]}}
    for key in ("coefficients", "std_errors", "p_values"):
        assert list(actual[key].values()) == pytest.approx(expected[key], rel=1e-6, abs=0), key
    for key in ("aic", "deviance", "null_deviance", "log_likelihood"):
        assert [actual[key]] == pytest.approx(expected[key], rel=1e-8), key
    assert flatten_rows(actual["covariance"]) == pytest.approx(
        flatten_rows(expected["covariance"]), rel=1e-6
    )
    assert flatten_rows(actual["intervals"].values()) == pytest.approx(
        flatten_rows(expected["intervals"]), rel=1e-6
    )


DROP1 = """
t <- drop1(m, test = "LRT")[-1, ]
out$tests <- list(names = rownames(t), df = t$Df, chi2 = t$LRT, p = t[["Pr(>Chi)"]])
"""


@pytest.mark.parametrize("table, formula, arguments, flags", MODELS)
def test_statistics_tests_and_profile_match_glm_drop1_and_confint(
    data_directory, table, formula, arguments, flags
):
    expected = fit_glm(data_directory, table, formula, arguments, DROP1 + EXACT_PROFILE)
    path = data_directory / f"{table}.csv"
    model_path = data_directory / "model.json"
    command = ["fit", path, "--formula", formula, *flags]
    actual = run_json(*command, "--tests", "--out", model_path)
    assert_same_statistics(actual, expected)
    assert list(actual["tests"]) == expected["tests"]["names"]
    for key in ("df", "chi2", "p"):
        values = [test[key] for test in actual["tests"].values()]
        assert values == pytest.approx(expected["tests"][key], rel=1e-6, abs=0)
    profile = flatten_rows(run_json(*command, "--profile")["intervals"].values())
    assert profile == pytest.approx(flatten_rows(expected["profile"]), rel=1e-6, abs=1e-7)
    assert profile == pytest.approx(flatten_rows(expected["confint"]), abs=5e-3)
    predicted = run_json("predict", model_path, path)["probabilities"]
    assert predicted == pytest.approx(expected["fitted"], rel=1e-8)
    if "cases" in formula or "Menarche" in formula:
        evaluation = run_json("evaluate", model_path, path)
        for key in ("deviance", "log_likelihood"):
            assert [evaluation[key]] == pytest.approx(expected[key], rel=1e-8)


def test_drop_redundant_matches_r(data_directory):
    # R's test for collinearity tightens with its epsilon, and would miss this one at 1e-14.
    expected = fit_glm(
        data_directory, "bacteria", "y ~ ap + trt + week", "", DROP1, control="epsilon = 1e-10"
    )
    actual = run_json("fit", data_directory / "bacteria.csv", "--drop-redundant", "--tests")
    assert actual["redundant"] == ["trt=placebo"]
    assert_same_statistics(actual, expected)
    assert [test["df"] for test in actual["tests"].values()] == expected["tests"]["df"] == [0, 1, 1]
    chi2 = [test["chi2"] for test in actual["tests"].values()]
    assert chi2 == pytest.approx(expected["tests"]["chi2"], rel=1e-6, abs=1e-9)


@pytest.mark.parametrize(
    "table, formula, arguments, flags",
    [
        ("endometrial", "HG ~ NV + PI + EH", "", []),
        ("birthwt", "low ~ smoke + factor(ptl) + race", "", []),
        *MODELS[3:],
    ],
)
def test_firth_matches_brglm2(data_directory, table, formula, arguments, flags):
    method = ", method = brglm2::brglmFit"
    # On a level with one row brglm2 diverges, unless it starts from 0 and takes short steps.
    method += f", start = rep(0, ncol(model.matrix(~ {formula.split('~')[1]}, d)))"
    control = "epsilon = 1e-13, slowit = 0.5"
    expected = fit_glm(data_directory, table, formula, arguments + method, control=control)
    actual = run_json(
        "fit", data_directory / f"{table}.csv", "--formula", formula, "--firth", *flags
    )
    assert_same_statistics(actual, expected)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("strength, alpha", [(0.05, 1), (0.005, 1), (0.02, 0.5), (0.1, 0)])
def test_lasso_and_elastic_net_match_glmnet(data_directory, strength, alpha, standardize):
    columns = "1:30" if standardize else "c(1, 2, 5:12)"
    expected = run_r_json(
        f"""
        d <- read.csv("{BREAST_CANCER_CSV}")
        X <- as.matrix(d[names(d) != "diagnosis"][{columns}])
        m <- glmnet::glmnet(X, d$diagnosis, "binomial", alpha = {alpha}, thresh = 1e-22,
            lambda = {strength} * c(8, 4, 2, 1), maxit = 1e8,
            standardize = {str(standardize).upper()})
        out <- list(names = colnames(X), theta = coef(m)[, 4])
        """,
        data_directory,
    )
    flags = ["--l1", strength * alpha, "--l2", strength * (1 - alpha)]
    if standardize:
        flags.append("--standardize")
    actual = run_json("fit", BREAST_CANCER_CSV, "--features", ",".join(expected["names"]), *flags)
    theta = [actual["intercept"], *actual["coefficients"].values()]
    assert theta == pytest.approx(expected["theta"], rel=1e-6, abs=0)  # so the zeros are exact
