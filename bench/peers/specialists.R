# Time one fit of what workloads.py wrote:  Rscript specialists.R glmnet|fixest|rq-fn|rq-pfn|rq-sfn FOLDER TOLERANCE
#
# It prints a JSON line with the CPU seconds, and F at each point.
args <- commandArgs(trailingOnly = TRUE)
method <- args[1]
folder <- args[2]
tolerance <- as.numeric(args[3])

meta <- jsonlite::fromJSON(file.path(folder, "meta.json"))
read <- function(name, type = "double", size = 8) {
  path <- file.path(folder, name)
  readBin(path, type, file.size(path) / size, size)
}
y <- read("y.f64")
x <- if (meta$sparse) {
  Matrix::sparseMatrix(j = read("indices.i32", "integer", 4), p = read("indptr.i32", "integer", 4), x = read("values.f64"),
                       dims = c(meta$rows, meta$cols), index1 = FALSE)
} else {
  matrix(read("x.f64"), meta$rows, byrow = TRUE)
}
cpu <- function(expression) sum(system.time(expression)[1:2])

if (method == "glmnet") {
  suppressMessages(library(glmnet))
  glmnet.control(fdev = 0, devmax = 1) # so that it fits every point
  logistic <- meta$loss == "logistic"
  seconds <- cpu(fit <- suppressWarnings(glmnet(x, y, if (logistic) "binomial" else "gaussian", lambda = meta$l1,
                                                standardize = FALSE, thresh = tolerance, maxit = 1e7)))
  z <- predict(fit, x)
  values <- colMeans(if (logistic) log1p(exp(z)) - y * z else (z - y)^2 / 2) + meta$l1 * Matrix::colSums(abs(fit$beta))
} else if (method == "fixest") {
  library(fixest)
  codes <- as.data.frame(matrix(read("factors.i32", "integer", 4), meta$rows, byrow = TRUE))
  numbers <- as.matrix(x[, seq_len(meta$numeric)])
  colnames(numbers) <- paste0("x", seq_len(meta$numeric))
  seconds <- cpu(fit <- feglm.fit(y, numbers, codes, family = "poisson", nthreads = 1, glm.tol = tolerance,
                                  fixef.rm = "infinite_coef", notes = FALSE))
  z <- fit$linear.predictors # of the levels that have a count; the others' loss tends to zero
  values <- sum(exp(z) - y[obs(fit)] * z) / meta$rows
} else {
  suppressMessages(library(quantreg))
  x <- given <- cbind(1, x)
  if (method == "rq-sfn") {
    rows <- as(x, "RsparseMatrix")
    given <- new("matrix.csr", ra = rows@x, ja = rows@j + 1L, ia = rows@p + 1L, dimension = dim(x))
  }
  solver <- list("rq-fn" = rq.fit.fnb, "rq-pfn" = rq.fit.pfn, "rq-sfn" = rq.fit.sfn)[[method]]
  set.seed(1)
  seconds <- cpu(fit <- suppressWarnings(solver(given, y, tau = meta$tau)))
  residuals <- y - as.vector(x %*% fit$coefficients)
  values <- mean(residuals * (meta$tau - (residuals < 0)))
}
cat(jsonlite::toJSON(list(seconds = jsonlite::unbox(seconds), values = unname(values)), digits = NA), "\n")
