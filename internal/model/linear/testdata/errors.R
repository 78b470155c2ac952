# Writes errors.json, R's standard errors for the made-up tables here: Rscript errors.R
library(MASS)
library(sandwich)

record <- function(fit, likelihood = TRUE) {
  table <- coef(summary(fit))
  c(list(Values = table[, 1], ModelBased = table[, 2], Sandwich = sqrt(diag(sandwich(fit)))),
    if (likelihood) list(Deviance = deviance(fit), LogLikelihood = as.numeric(logLik(fit))) else list(Delta = 1.345 * fit$s))
}
tight <- glm.control(epsilon = 1e-14)
precisions <- read.csv("precisions.csv")
shares <- read.csv("shares.csv")
counts <- transform(shares, y = round(y * trials))
total <- lm(y ~ ., read.csv("total.csv"), tol = 1e-12)

fits <- list(
  precisions = record(lm(y ~ x, precisions, weights = w)),
  total = record(total),
  shares = record(glm(y ~ dose, binomial, shares, weights = trials, control = tight)),
  counts = record(glm(y ~ dose, poisson, counts, weights = trials * dose, control = tight)),
  huber = record(rlm(y ~ size, read.csv("huber.csv"), acc = 1e-12, maxit = 500), FALSE)
)
# sandwich() cancels on these nearly dependent columns, so HC0 is taken from the QR factors.
fits$total$Sandwich <- sqrt(rowSums(backsolve(qr.R(total$qr), t(qr.Q(total$qr) * resid(total)))^2))
jsonlite::write_json(fits, "errors.json", digits = 10, auto_unbox = TRUE, pretty = TRUE)
