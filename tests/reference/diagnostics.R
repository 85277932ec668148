# Writes diagnostics.json: what stats, car, sandwich and lmtest say of fits to homes.csv.
# Run in this folder: Rscript diagnostics.R
suppressPackageStartupMessages({ library(splines); library(car); library(sandwich); library(lmtest) })
invisible(Sys.setlocale("LC_COLLATE", "C"))
homes <- read.csv("homes.csv")

plain <- c(
  "price ~ 1", "price ~ area", "price ~ area + beds + age", "price ~ zone", "log(price) ~ log(area) + zone + kind + score",
  "price ~ area * zone + age", "price ~ zone * kind + area", "price ~ area * beds * lift", "price ~ kind / area + age",
  "price ~ ns(area, 4) + poly(age, 2) + lift", "price ~ poly(beds, 3, raw = TRUE) + age", "price ~ 0 + area + beds",
  "price ~ 0 + zone + area", "price ~ 0 + kind * area", "price ~ area + I(2 * area) + age",
  "price ~ area + age + I(area + age) + kind", "price ~ kind:lift + area", "price ~ zone * factor(beds) + area"
)
weighted <- c("price ~ area + beds", "log(price) ~ area * kind + zone", "price ~ 0 + area + age", "price ~ area + I(2 * area) + zone")
small <- c("price ~ area + age", "price ~ area + lift", "price ~ 0 + area + beds")

attempt <- function(value) tryCatch(suppressMessages(suppressWarnings(value)), error = function(e) NULL)
test <- function(result) attempt(unname(c(result$statistic, result$p.value, result$parameter)))
table_of <- function(table) list(terms = I(rownames(table)), table = unname(as.matrix(table[, c("Df", "Sum Sq", "F value", "Pr(>F)")])))

record <- function(formula, weights, n) {
  # sandwich counts rows of zero weight in n, so they are left out first.
  data <- homes[seq_len(n), ]
  data <- if (weights) data[data$w > 0, ] else transform(data, w = 1)
  model <- if (weights) lm(as.formula(formula), data, weights = w) else lm(as.formula(formula), data)
  data <- data[names(resid(model)), ]
  model$call[c("formula", "data")] <- list(formula(model), data)  # car refits an aliased model from its call
  kept <- !is.na(coef(model))
  X <- model.matrix(model)[, kept, drop = FALSE]
  slopes <- colnames(X) != "(Intercept)"
  root <- sqrt(data$w)
  e <- resid(model) * root
  y <- model.response(model.frame(model))

  # lmtest mishandles weights and counts aliased columns, so it gets the equivalent plain model.
  whitened <- lm(unname(root * y) ~ 0 + I(root * X))
  reset <- if (weights || !all(kept)) {
    f <- fitted(model)
    with(anova(lm(y ~ 0 + X, weights = data$w), lm(y ~ 0 + X + I(f^2) + I(f^3), weights = data$w))[2, ], c(F, `Pr(>F)`, Df, Res.Df))
  } else if (any(slopes)) test(resettest(model))
  moment <- function(k) mean((e - mean(e))^k)
  jarque_bera <- length(e) * (moment(3)^2 / moment(2)^3 / 6 + (moment(4) / moment(2)^2 - 3)^2 / 24)

  robust <- function(V, df) {
    b <- coef(model)[kept][slopes]
    f <- attempt(sum(solve(V[slopes, slopes, drop = FALSE] / outer(b, b))) / length(b))
    list(table = unname(cbind(coeftest(model, V, df = df)[colnames(X), c(2, 4), drop = FALSE], coefci(model, vcov. = V, df = df))), f = f)
  }
  kinds <- c("HC0", "HC1", if (max(hatvalues(model)) < 1 - 1e-10) c("HC2", "HC3"))
  covariances <- c(sapply(kinds, function(kind) vcovHC(model, kind), simplify = FALSE), cluster = list(vcovCL(model, data$age)))

  shown <- which(hatvalues(model) < 1 - 1e-10)[c(1, 5, 11)]
  scaled <- svd(apply(root * X, 2, function(x) x / sqrt(sum(x^2))))$d
  list(
    formula = formula, weighted = weights, n = n, rows = as.integer(rownames(data))[shown],
    measures = unname(cbind(fitted(model), resid(model), hatvalues(model), rstandard(model), rstudent(model), cooks.distance(model), dffits(model))[shown, ]),
    dfbetas = unname(dfbetas(model)[shown, , drop = FALSE]),
    bonferroni = with(outlierTest(model, cutoff = Inf, n.max = 1), c(as.integer(names(bonf.p)), min(bonf.p, 1))),
    press = if (length(kinds) == 4) sum(rstandard(model, type = "predictive")^2),
    breusch_pagan = test(if (weights) bptest(whitened, ~ 0 + unname(X)) else bptest(model)),
    durbin_watson = test(dwtest(whitened, iterations = 1000)), reset = reset,
    jarque_bera = c(jarque_bera, pchisq(jarque_bera, 2, lower.tail = FALSE), 2),
    vif = attempt(I(unname(as.matrix(vif(model))[, 1]))), condition_number = max(scaled) / min(scaled),
    type1 = table_of(anova(model)), type2 = if (any(slopes)) table_of(suppressMessages(Anova(model))),
    robust = Map(robust, covariances, c(rep(df.residual(model), length(kinds)), length(unique(data$age)) - 1))
  )
}

records <- c(lapply(plain, record, FALSE, 160), lapply(weighted, record, TRUE, 160), lapply(small, record, FALSE, 14), lapply(small, record, TRUE, 60))
lines <- sapply(records, jsonlite::toJSON, auto_unbox = TRUE, digits = I(12), na = "null", null = "null")
writeLines(c("[", paste0(lines, c(rep(",", length(lines) - 1), "")), "]"), "diagnostics.json")
