# Writes shrinkage.csv, made-up listings, and shrinkage.json: what lme4, mgcv, glmnet and MASS fit to them.
# Run in this folder: Rscript shrinkage.R
suppressPackageStartupMessages({ library(lme4); library(mgcv); library(glmnet); library(MASS) })
set.seed(16)
n <- 700
data <- data.frame(
  area = round(rlnorm(n, 4, 0.45)), age = round(runif(n, 0, 80)), beds = rpois(n, 2), score = round(rnorm(n), 2),
  kind = sample(c("flat", "house", "room"), n, TRUE), zone = sprintf("z%02d", sample(14, n, TRUE, 1:14)),
  host = sprintf("h%03d", sample(160, n, TRUE)), week = sample(12, n, TRUE), lift = runif(n) < 0.4,
  w = round(runif(n, 0.3, 3), 1)
)
effect <- function(groups, sd) rnorm(nlevels(factor(groups)), 0, sd)[factor(groups)]
data$noise <- rep_len(sprintf("n%d", 1:7), n)
data$coast <- round(effect(data$zone, 1), 2)
errors <- 12 * rt(n, 4) / sqrt(data$w)
data$price <- round(with(data, 120 + 40 * log(area) + 15 * sin(age / 11) * (1 + (kind == "room")) + 6 * beds + 9 * lift +
  effect(zone, 14) + effect(host, 9) + effect(week, 4) + score * effect(zone, 5) + errors - ave(errors, noise)), 1)
write.csv(data, "shrinkage.csv", row.names = FALSE, quote = FALSE)
shown <- seq(1, n, 17)

mixed <- function(formula, weighted = FALSE) {
  data$w <- if (weighted) data$w else 1
  control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-11), check.conv.singular = "ignore")
  model <- suppressMessages(lmer(as.formula(formula), data, weights = w, control = control))
  written <- sapply(findbars(as.formula(formula)), function(bar) {
    paste(if (identical(bar[[2]], 1)) "(Intercept)" else all.vars(bar[[2]]), paste(sort(all.vars(bar[[3]])), collapse = ":"))
  })
  components <- as.data.frame(VarCorr(model))
  groups <- sapply(strsplit(sub("\\.\\d+$", "", components$grp), ":"), function(x) paste(sort(x), collapse = ":"))
  effects <- as.data.frame(ranef(model))
  zones <- effects[effects$grpvar == "zone" & effects$term == "(Intercept)", ]
  list(kind = "lmer", formula = formula, weighted = weighted, estimates = I(unname(fixef(model))),
       errors = I(unname(sqrt(diag(vcov(model))))), sigma = sigma(model),
       sds = I(components$sdcor[match(written, paste(components$var1, groups))]), fitted = unname(fitted(model)[shown]),
       zones = if (nrow(zones)) list(estimates = zones$condval, errors = zones$condsd))
}

smooth <- function(formula, weighted = FALSE) {
  data$w <- if (weighted) data$w else 1
  data$kind <- factor(data$kind)
  typed <- gsub("\\bs\\(([^()]*(\\([^()]*\\))?[^()]*)\\)", "s(\\1, bs = 'cr')", formula)
  model <- gam(as.formula(typed), data = data, weights = w, method = "REML")
  predicted <- predict(model, data[shown, ], se.fit = TRUE)
  list(kind = "gam", formula = formula, weighted = weighted, fitted = as.vector(predicted$fit),
       fitted_errors = as.vector(predicted$se.fit), edf = sum(model$edf), intercept = unname(coef(model)[1]))
}

lasso <- function(formula, lambda, weighted = FALSE, rows = n) {
  data <- data[1:rows, ]
  frame <- model.frame(as.formula(formula), data)
  x <- model.matrix(as.formula(formula), frame)[, -1]
  model <- glmnet(x, model.response(frame), weights = if (weighted) data$w else rep(1, rows),
                  lambda = lambda * 1.3^(12:0), thresh = 1e-24, maxit = 1e8)
  list(kind = "glmnet", formula = formula, weighted = weighted, lambda = lambda, rows = rows,
       estimates = as.vector(coef(model)[, 13]), fitted = as.vector(predict(model, x)[shown[shown <= rows], 13]))
}

robust <- function(formula, weighted = FALSE) {
  data$w <- if (weighted) data$w else 1
  model <- rlm(as.formula(formula), data, weights = w, acc = 1e-12, maxit = 500)
  table <- summary(model)$coefficients
  list(kind = "rlm", formula = formula, weighted = weighted, estimates = I(unname(table[, 1])),
       errors = I(unname(table[, 2])), sigma = model$s)
}

records <- list(
  mixed("price ~ 1 + (1 | zone)"),
  mixed("price ~ log(area) + beds + (1 | zone)"),
  mixed("price ~ log(area) + kind + coast + (1 | zone)", TRUE),
  mixed("price ~ log(area) + (1 | host)"),
  mixed("log(price) ~ log(area) + lift + (1 | zone) + (1 | host)"),
  mixed("price ~ log(area) * kind + (1 | host) + (1 | zone) + (1 | week)", TRUE),
  mixed("price ~ log(area) + score + (1 | zone) + (0 + score | zone)"),
  mixed("price ~ area + (0 + score | host) + (1 | week)", TRUE),
  mixed("price ~ log(area) + (1 | zone) + (1 | host) + (1 | noise)"),
  mixed("price ~ area + I(2 * area) + beds + (1 | zone)"),
  mixed("price ~ 0 + kind + area + (1 | host)"),
  mixed("price ~ area + host + (1 | week)"),
  mixed("price ~ area + (1 | zone) + (1 | zone:week)"),
  smooth("price ~ s(age)"),
  smooth("price ~ s(area) + s(age) + kind"),
  smooth("log(price) ~ s(log(area)) + s(age, k = 20) + zone", TRUE),
  smooth("price ~ s(age, by = kind) + kind + log(area)"),
  smooth("price ~ s(score) + s(beds, k = 4) + s(area) + lift"),
  smooth("price ~ s(age, by = beds) + area"),
  smooth("price ~ s(age) + s(area) + host"),
  lasso("price ~ area + age + beds + score + kind + zone + lift", 0.5),
  lasso("price ~ area + age + beds + score + kind + zone + lift", 4, TRUE),
  lasso("log(price) ~ poly(age, 5) + log(area) * kind + host", 0.002),
  lasso("price ~ (area + age + beds + score + coast + w + week)^3", 1.5, rows = 40),
  robust("price ~ area"),
  robust("price ~ log(area) + beds + kind + zone"),
  robust("log(price) ~ log(area) * kind + poly(age, 3)", TRUE)
)
lines <- sapply(records, jsonlite::toJSON, auto_unbox = TRUE, digits = I(9), null = "null")
writeLines(c("[", paste0(lines, c(rep(",", length(lines) - 1), "")), "]"), "shrinkage.json")
