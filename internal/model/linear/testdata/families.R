# Writes families.json: Rscript families.R "$SGD_DATA/tables". It also writes panel.csv, which is made up.
suppressMessages({library(MASS); library(statmod); library(sandwich)})
tables <- commandArgs(TRUE)[1]
set.seed(1)
n <- 240
firm <- rep(1:30, each = 8); x1 <- round(rnorm(n) + rnorm(30)[firm], 3); x2 <- round(runif(n), 3)
exposure <- sample(1:5, n, TRUE); mu <- exposure * exp(0.4 * x1 - 0.5 * x2 + rnorm(30, sd = 0.4)[firm])
write.csv(data.frame(
  firm, year = rep(1:8, 30), x1, x2, exposure, w = sample(1:4, n, TRUE), count = rnbinom(n, 2, mu = mu),
  amount = signif(rgamma(n, 3, 3 / mu), 5), claim = signif(rgamma(n, 2 * rpois(n, sqrt(mu)), 2 / sqrt(mu)), 5)
), "panel.csv", row.names = FALSE, quote = FALSE)
tight <- glm.control(1e-13, 200)

# The density of a Poisson sum of gamma claims, term by term.
dtweedie <- function(y, mu, phi, p) mapply(function(y, mu, phi) {
  rate <- mu^(2 - p) / (phi * (2 - p))
  if (y == 0) exp(-rate) else sum(dpois(1:500, rate) * dgamma(y, (1:500) * (2 - p) / (p - 1), scale = phi * (p - 1) * mu^(p - 1)))
}, y, mu, phi)

fit <- function(file, family, target, columns, exposure = "", kind = "", groups = NULL, parameter = 0) {
  d <- read.csv(if (file == "panel.csv") file else file.path(tables, file))
  if (family == "gamma") d <- d[d[[target]] > 0, ]
  if (kind == "repeats") d <- d[rep(seq_len(nrow(d)), d$w), ]
  d$prior <- if (kind == "precisions") d$w else 1
  f <- reformulate(c(columns, if (exposure != "") sprintf("offset(log(%s))", exposure)), target)
  m <- if (family == "squared") lm(f, d, weights = prior)
  else if (family == "negative binomial" && parameter == 0) glm.nb(f, d, weights = prior, control = tight)
  else glm(f, switch(family, gamma = Gamma("log"), tweedie = tweedie(parameter, 0), poisson = poisson(), negative.binomial(parameter)),
           d, weights = prior, control = tight)
  s <- if (family == "negative binomial") summary(m, dispersion = 1) else summary(m)
  phi <- deviance(m) / nrow(d) / d$prior
  list(
    file = file, family = family, parameter = parameter, target = target, columns = I(columns), exposure = exposure, kind = kind,
    groups = I(groups), values = unname(coef(m)), stderr = unname(coef(s)[, 2]), sandwich = unname(sqrt(diag(sandwich(m)))),
    clustered = unname(sqrt(diag(vcovCL(m, d[groups])))), dispersion = if (family == "squared") s$sigma^2 else s$dispersion,
    deviance = deviance(m), theta = c(m$theta, 0)[1], thetaStdErr = c(m$SE.theta, 0)[1],
    nullDeviance = deviance(glm(update(f, if (exposure == "") . ~ 1 else sprintf(". ~ offset(log(%s))", exposure)),
                                family(m), d, weights = prior, control = tight)),
    logLikelihood = switch(family, tweedie = sum(log(dtweedie(m$y, fitted(m), phi, parameter))),
                           gamma = sum(dgamma(m$y, 1 / phi, scale = fitted(m) * phi, log = TRUE)), c(logLik(m)))
  )
}

x <- c("x1", "x2"); cases <- list()
for (kind in c("", "repeats", "precisions")) cases <- c(cases, list(
  fit("panel.csv", "gamma", "amount", x, "exposure", kind, "firm"),
  fit("panel.csv", "tweedie", "claim", x, "exposure", kind, "firm", 1.4),
  fit("panel.csv", "negative binomial", "count", x, "exposure", kind, "firm"),
  fit("panel.csv", "negative binomial", "count", x, "exposure", kind, "firm", 3),
  fit("panel.csv", "poisson", "count", x, "exposure", kind, c("firm", "year")),
  fit("panel.csv", "squared", "amount", x, "", kind, c("firm", "year"))
))
x <- c("KIDSDRIV", "TRAVTIME", "BLUEBOOK", "MVR_PTS", "AGE")
cases <- c(cases, list(
  fit("autoclaim.csv.gz", "gamma", "CLM_AMT", x, groups = "JOBCLASS"),
  fit("autoclaim.csv.gz", "tweedie", "CLM_AMT", x, groups = "JOBCLASS", parameter = 1.5),
  fit("autoclaim.csv.gz", "negative binomial", "CLM_FREQ5", x, groups = "JOBCLASS"),
  fit("insurance.csv.gz", "negative binomial", "Claims", "District", "Holders", groups = "Age")
))
writeLines(c("[", paste(sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = I(10)), collapse = ",\n"), "]"), "families.json")
