# Converts a binomial glmnet fit to a coefficient file for `purelr import` and `purelr verify`.
#
#     source("from_glmnet.R")
#     writeLines(as_json(fit, x, y, lambda), "coefficients.json")
#     flags(fit, lambda)  # The command-line flags for the penalty.
#
# The column names of `x` must be purelr's term names, such as "age" and "site=south".

# Arguments of glmnet() that change the objective in a way that this script does not convert.
UNSUPPORTED_ARGUMENTS <- c(
    "weights", "offset", "penalty.factor", "exclude", "lower.limits", "upper.limits", "relax"
)

# Returns the coefficient file of `fit` at `lambda` as JSON text. `x` and `y` are its training data.
as_json <- function(fit, x, y, lambda) {
    check_fit(fit, lambda)
    if (is.null(colnames(x))) stop("x must have column names.")
    if (is.matrix(y)) stop("y must be a vector of labels, got a matrix.")
    estimates <- as.numeric(coef(fit, s = lambda))
    z <- as.numeric(predict(fit, x, s = lambda))
    is_positive <- as.character(y) == fit$classnames[2]
    log_loss <- -mean(plogis(ifelse(is_positive, z, -z), log.p = TRUE))
    members <- sprintf("%s: %.17g", encodeString(rownames(fit$beta), quote = '"'), estimates[-1])
    sprintf(
        '{"classes": [%s], "rows": %d, "log_loss": %.17g, "intercept": %.17g, "coefficients": {%s}}',
        toString(encodeString(fit$classnames, quote = '"')),
        fit$nobs,
        log_loss,
        estimates[1],
        toString(members)
    )
}

# Returns the flags that state the objective of `fit` at `lambda`.
flags <- function(fit, lambda) {
    check_fit(fit, lambda)
    caller <- parent.frame()
    get_argument <- function(name, default) {
        if (is.null(fit$call[[name]])) default else eval(fit$call[[name]], caller)
    }
    alpha <- get_argument("alpha", 1)
    arguments <- sprintf(c("--l1=%.17g", "--l2=%.17g"), lambda * c(alpha, 1 - alpha))
    if (lambda > 0 && get_argument("standardize", TRUE)) arguments <- c(arguments, "--standardize")
    if (!get_argument("intercept", TRUE)) arguments <- c(arguments, "--no-intercept")
    arguments
}

# Stops unless `fit` is a logistic regression that was solved at `lambda`.
check_fit <- function(fit, lambda) {
    if (!inherits(fit, "lognet")) {
        stop('expected glmnet(family = "binomial"). For cv.glmnet, pass its glmnet.fit.')
    }
    unsupported <- intersect(names(fit$call), UNSUPPORTED_ARGUMENTS)
    if (length(unsupported) > 0) stop(unsupported[1], "= is not supported.")
    if (!any(abs(fit$lambda - lambda) <= 1e-12 * lambda)) {
        stop("lambda = ", lambda, " is not in fit$lambda, so glmnet would only interpolate.")
    }
}
