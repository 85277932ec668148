# Writes inference.json: what car, sandwich, lmtest and brute force say of fits to shrinkage.csv.
# Run in this folder: Rscript inference.R
suppressPackageStartupMessages({ library(car); library(sandwich); library(lmtest); library(splines) })
invisible(Sys.setlocale("LC_COLLATE", "C"))
homes <- read.csv("shrinkage.csv", stringsAsFactors = TRUE)

# Each formula, with a smaller one.
models <- list(
  c("price ~ area + age + kind", "price ~ area"),
  c("log(price) ~ area * kind + age + lift", "log(price) ~ area + kind"),
  c("price ~ area + I(area^2) + age + kind * lift + area:age", "price ~ I(area + age)"),
  c("log(price) ~ area + age + I(2 * age) + kind + kind:score", "log(price) ~ age + kind"),
  c("price ~ 0 + kind + area + age + offset(area * beds)", "price ~ area + offset(area * beds)")
)
kinds <- list("classical", "HC3", "host", c("host", "week"))

record <- function(formulas, weighted, errors) {
  homes$weight <- if (weighted) homes$w else 1
  model <- lm(as.formula(formulas[1]), homes, weights = weight)
  small <- lm(as.formula(formulas[2]), homes, weights = weight)
  clustered <- errors[1] == "host"
  V <- if (errors[1] == "classical") vcov(model, complete = FALSE) else if (!clustered) vcovHC(model, errors)
  df <- df.residual(model)
  if (clustered) {
    # As fixest does, this scales every part by the fewest clusters.
    G <- min(sapply(homes[errors], function(x) length(unique(x))))
    V <- vcovCL(model, homes[errors], type = "HC1", cadjust = FALSE) * G / (G - 1)
    df <- G - 1
  }
  b <- na.omit(coef(model))
  combine <- function(k, constant = 0) {
    error <- sqrt(drop(k %*% V %*% k))
    c(sum(k * b) + constant, error, sum(k * b) + constant - qt(0.975, df) * error)
  }
  frame <- function(data) model.frame(terms(model), data, xlev = model$xlevels)
  mean_row <- function(data) colMeans(model.matrix(terms(model), frame(data)))[names(b)]
  mean_offset <- function(data) mean(c(model.offset(frame(data)), if (is.null(model$offset)) 0))
  test <- function(hypotheses) {
    found <- linearHypothesis(model, hypotheses, vcov. = V, singular.ok = TRUE)
    c(attr(found, "value")[1], sqrt(attr(found, "vcov")[1]), found$F[2], pf(found$F[2], found$Df[2], df, lower.tail = FALSE))
  }
  # Every formula is at most quadratic in area, so a central difference is exact.
  up <- transform(homes, area = area + 1)
  down <- transform(homes, area = area - 1)
  slopes <- suppressWarnings(predict(model, up) - predict(model, down)) / 2
  per_unit <- if (startsWith(formulas[1], "log")) 1 else fitted(model)
  # The smaller model, as restrictions on the larger one's coefficients.
  X <- model.matrix(model)[, names(b)]
  restrictions <- t(MASS::Null(qr.solve(X, model.matrix(small))))
  is_definite <- min(eigen(restrictions %*% V %*% t(restrictions))$values) > 0  # two-way, it may not be
  qr_rows <- qr.R(qr(X * sqrt(homes$weight)))
  sequential <- function(term) {
    rows <- qr_rows[model$assign[!is.na(coef(model))] == term, , drop = FALSE]
    if (nrow(rows)) drop(t(rows %*% b) %*% solve(rows %*% V %*% t(rows), rows %*% b)) / nrow(rows)
  }
  unaliased <- if (anyNA(coef(model))) update(model, . ~ . - I(2 * age), data = homes) else model
  list(
    formula = formulas[1], smaller = formulas[2], weighted = weighted, errors = I(errors), df = df,
    covariance = c(V[2, ], diag(V)),
    hypotheses = list(test("2 * area - kindroom = 0.5"), test(c("area = 0", "kindhouse = kindroom"))),
    means = lapply(levels(homes$kind), function(level) {
      data <- transform(homes, kind = factor(level, levels(kind)))
      combine(mean_row(data), mean_offset(data))
    }),
    slope = c(
      combine((mean_row(up) - mean_row(down)) / 2, (mean_offset(up) - mean_offset(down)) / 2),
      mean(slopes * homes$area / if (min(per_unit) > 0) per_unit else mean(per_unit))
    ),
    type1 = unlist(lapply(seq_along(labels(terms(model))), sequential)),
    type2 = head(suppressMessages(Anova(unaliased, vcov. = V))$F, -1),
    nested = if (is_definite) linearHypothesis(model, restrictions, vcov. = V, singular.ok = TRUE)$F[2] else NA
  )
}

records <- list()
for (formulas in models) for (errors in kinds) for (weighted in c(FALSE, TRUE)) {
  records <- c(records, list(record(formulas, weighted, errors)))
}
lines <- sapply(records, jsonlite::toJSON, auto_unbox = TRUE, digits = I(11), na = "null", null = "null")
writeLines(c("[", paste0(lines, c(rep(",", length(lines) - 1), "")), "]"), "inference.json")
