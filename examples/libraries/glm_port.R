# R's glm, with its defaults.   purelr check -- Rscript glm_port.R
family <- binomial()
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  fields <- strsplit(line, " ", fixed = TRUE)[[1]]
  operation <- fields[1]
  if (operation == "hello") {
    reply <- "predict cost fit weights"
  } else {
    # The numbers are m, n, l2, alpha and steps, then theta, then the rows.
    numbers <- as.numeric(fields[-1])
    n <- numbers[2]
    theta <- numbers[6:(6 + n)]
    rows <- matrix(numbers[-(1:(6 + n))], ncol = n + 2, byrow = TRUE)
    y <- rows[, 1]
    w <- rows[, 2]
    X <- cbind(1, rows[, -(1:2), drop = FALSE])
    p <- family$linkinv(drop(X %*% theta))
    result <- switch(operation,
      predict = p,
      cost = sum(family$dev.resids(y, p, w)) / 2 / sum(w),
      # glm.fit warns about non-integer weights, but still fits them.
      fit = suppressWarnings(glm.fit(X, y, w, family = family))$coefficients
    )
    reply <- sprintf("%.17g", result)
  }
  cat(reply, "\n")
  flush(stdout())
}
