# Writes glmnet.json, the answers that reference_test.go expects. Run it in this folder, with $SGD_DATA set.
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-12, mxitnr = 1000)

case <- function(name, file, target, family, columns = NULL, alpha = 1, points = 8, ratio = 0.01, intercept = TRUE,
                 exposure = NULL, weighted = FALSE, bounded = FALSE) {
  path <- if (startsWith(file, "tables")) file.path(Sys.getenv("SGD_DATA"), file) else file.path("../../testdata", file)
  table <- read.csv(path, stringsAsFactors = TRUE)
  inputs <- table[if (is.null(columns)) setdiff(names(table), c(target, exposure)) else columns]
  x <- model.matrix(~ . - 1, inputs, lapply(Filter(is.factor, inputs), contrasts, contrasts = FALSE))
  y <- table[[target]]
  n <- nrow(x)
  p <- ncol(x)
  arguments <- list(
    x = x, y = y, family = family, alpha = alpha, intercept = intercept, thresh = 1e-14, maxit = 1e8,
    weights = if (weighted) 1 + (seq_len(n) - 1) %% 3 else rep(1, n),
    offset = if (!is.null(exposure)) log(table[[exposure]]),
    penalty.factor = if (bounded) c(0, 2, rep(1, p - 2)) else rep(1, p), # glmnet would rescale any other sum
    lower.limits = if (bounded) c(-Inf, rep(0, p - 1)) else -Inf,
    upper.limits = if (bounded) c(Inf, rep(5, p - 1)) else Inf)
  top <- do.call(glmnet, c(arguments, nlambda = 3, lambda.min.ratio = 0.5))$lambda[1]
  lambda <- if (alpha > 0) top * ratio^seq(0.05, 1, length.out = points) else 10^seq(1, -3, length.out = points)
  cv <- do.call(cv.glmnet, c(arguments, list(lambda = lambda, foldid = 1 + (seq_len(n) - 1) %% 5)))
  scores <- predict(cv$glmnet.fit, x[1:3, ], newoffset = rep(0, 3))
  list(name = name, file = file, target = target, family = family, columns = I(c(character(), columns)), alpha = alpha,
       intercept = intercept, exposure = paste0(exposure, ""), weighted = weighted, bounded = bounded, top = top,
       lambda = lambda, scores = if (family == "multinomial") numeric() else as.vector(scores),
       cvm = cv$cvm, cvsd = cv$cvsd, min = cv$index[1] - 1, onese = cv$index[2] - 1)
}

cancer <- function(name, ...) case(name, "breast_cancer.csv", "diagnosis", "binomial", ...)
cases <- list(
  cancer("lasso", ratio = 0.05),
  cancer("weighted elastic net", alpha = 0.3, weighted = TRUE, ratio = 0.03),
  cancer("ridge", alpha = 0),
  cancer("factors and bounds", alpha = 0.8, bounded = TRUE, ratio = 0.2),
  case("through the origin", "breast_cancer.csv", "mean_radius", "gaussian", intercept = FALSE),
  case("softmax", "digits.csv", "digit", "multinomial", points = 3, ratio = 0.2),
  case("autoclaim", "tables/autoclaim.csv.gz", "CLM_FLAG", "binomial", ratio = 0.001, columns = c(
    "CLM_AMT5", "KIDSDRIV", "TRAVTIME", "CAR_USE", "BLUEBOOK", "RETAINED", "CAR_TYPE", "REVOLKED", "MVR_PTS", "MARRIED",
    "JOBCLASS", "MAX_EDUC", "AREA")),
  case("insurance", "tables/insurance.csv.gz", "Claims", "poisson", exposure = "Holders"),
  case("ames", "tables/ames.csv.gz", "Sale_Price", "gaussian", ratio = 0.001, columns = c(
    "Lot_Area", "Year_Built", "Gr_Liv_Area", "Latitude", "Longitude", "Garage_Cars", "Bldg_Type", "MS_Zoning")),
  case("pd_speech", "tables/pd_speech.csv.gz", "class", "binomial", ratio = 0.15),
  case("permeability", "tables/permeability_qsar.csv.gz", "permeability", "gaussian", ratio = 0.03))
lines <- sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = I(10))
writeLines(paste0("[\n", paste(lines, collapse = ",\n"), "\n]"), "glmnet.json")
