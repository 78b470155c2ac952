# Time glmnet on a path that paths.py wrote and the Go benchmark has fitted:  Rscript glmnet.R FOLDER
#
# It prints a JSON line for its default threshold, and for tighter ones until every point's F is
# within 1e-6 of ours. Each time is the least of three.
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1) # so that it fits every point

folder <- commandArgs(trailingOnly = TRUE)[1]
meta <- jsonlite::fromJSON(file.path(folder, "meta.json"))
ours <- jsonlite::fromJSON(file.path(folder, "sgd.json"))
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
logistic <- meta$loss == "logistic"

for (threshold in 10^-(7:12)) {
  seconds <- Inf
  for (run in 1:3) {
    time <- system.time(fit <- suppressWarnings(glmnet(x, y, if (logistic) "binomial" else "gaussian", lambda = meta$l1,
                                                       standardize = FALSE, thresh = threshold, maxit = 1e7)))
    seconds <- min(seconds, sum(time[1:2]))
  }
  z <- predict(fit, x)
  value <- colMeans(if (logistic) log1p(exp(z)) - y * z else (z - y)^2 / 2) + meta$l1 * Matrix::colSums(abs(fit$beta))
  gap <- max(value / ours - 1)
  cat(jsonlite::toJSON(list(threshold = threshold, seconds = seconds, gap = gap, lead = max(ours / value - 1)),
                       auto_unbox = TRUE, digits = NA), "\n")
  if (gap <= 1e-6) break
}
