# The lasso of R's glmnet.   purelr check --only 'fit/lasso-*' -- Rscript glmnet_port.R
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  fields <- strsplit(line, " ", fixed = TRUE)[[1]]
  if (fields[1] == "hello") {
    reply <- "fit l2 weights l1"
  } else {
    # The numbers are m, n, l2, l1 and steps, then theta, then the rows.
    numbers <- as.numeric(fields[-1])
    n <- numbers[2]
    l2 <- numbers[3]
    l1 <- numbers[4]
    rows <- matrix(numbers[-(1:(6 + n))], ncol = n + 2, byrow = TRUE)
    y <- rows[, 1]
    w <- rows[, 2]
    X <- cbind(rows[, -(1:2), drop = FALSE], 0) # glmnet requires at least two columns.
    # glmnet relies on warm starts along a path, so lambda decreases to the requested value.
    lambda_path <- (l1 + l2) * 2^(10:0)
    model <- glmnet::glmnet(X, y,
      family = "binomial", weights = w, alpha = l1 / (l1 + l2), lambda = lambda_path,
      standardize = FALSE, thresh = 1e-16, maxit = 1e7
    )
    path_coefficients <- coef(model)
    reply <- sprintf("%.17g", path_coefficients[1:(n + 1), ncol(path_coefficients)])
  }
  cat(reply, "\n")
  flush(stdout())
}
