# Converts an R glm to a coefficient file for `purelr import` and `purelr verify`.
#
#     source("from_glm.R")
#     writeLines(as_json(model), "coefficients.json")
#     flags(model)  # The command-line flags for the weights, the offset and any dropped rows.

FACTOR_FUNCTIONS <- c("factor", "as.factor", "relevel")

# Returns the coefficient file of `model` as JSON text, or stops if purelr cannot represent it.
as_json <- function(model) {
    check_model(model)
    estimates <- setNames(coef(model), get_term_names(model))
    estimates <- estimates[!is.na(estimates)]  # A redundant term has the estimate NA.
    is_intercept <- names(estimates) == "(Intercept)"
    baselines <- vapply(model$xlevels, function(levels) levels[1], "")
    baselines <- baselines[names(baselines) %in% get_used_variables(model)]
    names(baselines) <- vapply(names(baselines), get_column_name, "", model = model)
    format_object(c(
        formula = format_string(deparse1(remove_factor_calls(formula(model)))),
        classes = sprintf("[%s]", toString(format_string(get_classes(model)))),
        baselines = format_object(format_string(baselines)),
        rows = sum(model$prior.weights > 0),
        log_loss = format_number(compute_log_loss(model)),
        intercept = format_number(sum(estimates[is_intercept])),
        coefficients = format_object(format_number(estimates[!is_intercept]))
    ))
}

# Returns the flags that `purelr import` and `purelr verify` need for `model`.
flags <- function(model) {
    arguments <- character()
    if (!is.null(model$call$weights)) {
        arguments <- c(arguments, paste0("--weight=", as.character(model$call$weights)))
    }
    if (!is.null(model$call$offset)) {
        arguments <- c(arguments, paste0("--offset=", as.character(model$call$offset)))
    }
    if (!is.null(model$na.action)) arguments <- c(arguments, "--drop-missing")
    if (anyNA(coef(model))) arguments <- c(arguments, "--drop-redundant")
    arguments
}

# Stops unless `model` is a logistic regression on all the rows of a table.
check_model <- function(model) {
    if (class(model)[1] != "glm") {
        stop("expected a model from glm(), got one of class ", class(model)[1], ".")
    }
    if (!grepl("binomial", family(model)$family) || family(model)$link != "logit") {
        stop("expected the binomial family with the logit link.")
    }
    if (!is.null(model$call$subset)) {
        stop("subset= is not supported. Save those rows as a table, and fit the model on it.")
    }
    for (argument in c("weights", "offset")) {
        value <- model$call[[argument]]
        if (!is.null(value) && !is.name(value)) {
            stop(argument, "= must be a column name, got ", deparse1(value), ".")
        }
    }
    frame <- model.frame(model)
    for (variable in names(frame)[-1]) {
        if (is.matrix(frame[[variable]])) {
            stop(variable, " is a matrix. Write each of its columns as a term of the formula.")
        }
    }
    for (variable in names(model$contrasts)) {
        if (!identical(model$contrasts[[variable]], "contr.treatment")) {
            stop(variable, " needs treatment contrasts, which an ordered factor lacks by default.")
        }
    }
    for (variable in names(model$xlevels)) {
        if (any(get_raw_values(variable, model) != as.character(frame[[variable]]))) {
            stop(variable, " relabels the levels of its column. Remove labels= from the formula.")
        }
    }
}

# Returns `expression` with each factor(g) or relevel(g, ...) replaced by g.
remove_factor_calls <- function(expression) {
    if (!is.call(expression)) return(expression)
    if (deparse1(expression[[1]]) %in% FACTOR_FUNCTIONS) {
        return(remove_factor_calls(expression[[2]]))
    }
    as.call(lapply(expression, remove_factor_calls))
}

# Returns the names in the model frame of `model` that some term uses, unlike g in y ~ . - g.
get_used_variables <- function(model) {
    factors <- as.matrix(attr(terms(model), "factors"))
    names(model.frame(model))[which(rowSums(factors) > 0)]
}

# Returns the column that `variable`, a name in the model frame of `model`, is made from.
get_column_name <- function(variable, model) {
    expressions <- as.list(attr(terms(model), "variables"))[-1]
    column <- remove_factor_calls(expressions[[match(variable, names(model.frame(model)))]])
    if (!is.name(column)) stop(variable, " must be a column. Compute it in the table.")
    as.character(column)
}

# Returns the cells of that column as text, in the rows that `model` was fitted on.
get_raw_values <- function(variable, model) {
    column <- as.name(get_column_name(variable, model))
    values <- as.character(eval(column, model$data, environment(formula(model))))
    if (is.null(model$na.action)) values else values[-model$na.action]
}

# Returns the labels of `model` as the table has them, with the negative class first.
get_classes <- function(model) {
    frame <- model.frame(model)
    if (is.matrix(model.response(frame))) return(c("0", "1"))  # cbind(successes, failures)
    is_used <- model$prior.weights > 0
    labels <- get_raw_values(names(frame)[1], model)[is_used]
    y <- model$y[is_used]
    classes <- c(unique(labels[y == 0]), unique(labels[y == 1]))
    if (length(classes) != 2 || !all(y %in% 0:1)) {
        stop("the response must have two values, or be cbind(successes, failures).")
    }
    classes
}

# Returns purelr's name for each coefficient, such as "clinic=north:age" for "clinicnorth:age".
get_term_names <- function(model) {
    model_terms <- terms(model)
    frame <- model.frame(model)
    for (variable in names(model$contrasts)) {
        values <- frame[[variable]]
        levels <- if (is.logical(values)) c(FALSE, TRUE) else model$xlevels[[variable]]
        frame[[variable]] <- factor(as.character(values), levels, paste0("=", levels))
    }
    if (length(attr(model_terms, "factors")) > 0) {
        # model.matrix joins these row names to the levels.
        expressions <- lapply(as.list(attr(model_terms, "variables"))[-1], remove_factor_calls)
        rownames(attr(model_terms, "factors")) <- vapply(expressions, deparse1, "")
    }
    colnames(model.matrix(model_terms, frame, model$contrasts))
}

# Returns the weighted mean log loss of `model` on its training rows.
compute_log_loss <- function(model) {
    z <- model$linear.predictors
    losses <- -model$y * plogis(z, log.p = TRUE) - (1 - model$y) * plogis(-z, log.p = TRUE)
    weighted.mean(losses, model$prior.weights)
}

# These return JSON text, and keep the names of `values`.
format_number <- function(values) setNames(sprintf("%.17g", values), names(values))
format_string <- function(values) encodeString(values, quote = '"')
format_object <- function(values) {
    members <- sprintf("%s: %s", format_string(as.character(names(values))), values)
    sprintf("{%s}", toString(members))
}

if (sys.nframe() == 0) {  # When it is run as a script, this file converts an example.
    table <- read.csv("data/breast-cancer.csv", stringsAsFactors = TRUE)
    writeLines(as_json(glm(diagnosis ~ mean_area + mean_texture, binomial, table)))
}
