# Writes levels.json: fixest's fits beside a factor of 50,000 levels, on the rows that absorb_test.go makes too.
library(fixest)
setFixest_nthreads(1)
n <- 200000; state <- 1; u <- numeric(4 * n)
for (k in seq_along(u)) u[k] <- (state <- (48271 * state) %% 2147483647) / 2147483647
u <- matrix(u, 4); i <- seq_len(n) - 1
d <- data.frame(firm = i %% 50000, region = floor(40 * u[4, ]), w = 1 + i %% 3, b = 2000 + 10 * u[2, ])
d$a <- sin(d$firm) + u[1, ]
d$amount <- -log(u[3, ]) * exp(sin(d$firm) / 2 + 0.3 * d$a - 0.05 * (d$b - 2005))
d$count <- floor(d$amount)
errors <- function(m, vcov, ...) unname(c(se(m, vcov, ssc = ssc(...))))
describe <- function(m, adjust) list(
  values = unname(coef(m)), stderr = errors(m, "iid", adjust), sandwich = errors(m, "hetero", FALSE, G.adj = FALSE),
  byFirm = errors(m, ~firm, adjust), byRegion = errors(m, ~region, adjust), deviance = deviance(m)
)
cases <- list(
  squared = describe(feols(amount ~ a + b | firm, d, weights = ~w, fixef.rm = "none"), TRUE),
  poisson = describe(fepois(count ~ a + b | firm, d, offset = ~log(w), glm.tol = 1e-12), FALSE)
)
writeLines(jsonlite::toJSON(cases, auto_unbox = TRUE, digits = I(10), pretty = TRUE), "levels.json")
