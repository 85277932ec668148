# Writes homes.csv (synthetic) and formulas.json (R's fits of it). Run in this folder: Rscript formulas.R
library(splines)
invisible(Sys.setlocale("LC_COLLATE", "C"))
set.seed(11)
n <- 160
pick <- function(levels, ...) sample(levels, n, TRUE, ...)
homes <- data.frame(
  area = round(rlnorm(n, 4.3, 0.4), 1), beds = pick(1:5, prob = c(2, 4, 5, 2, 1)), age = round(runif(n, 0, 90)),
  zone = pick(c("north", "East", "south", "west", "Old town", "quay")), kind = pick(c("flat", "house", "loft")),
  lift = pick(c(TRUE, FALSE)), sold = as.Date("2021-01-01") + pick(0:1200), score = round(rnorm(n, 4, 0.5), 2),
  w = round(runif(n, 0.2, 3), 2), `1st floor` = round(runif(n, 20, 80)), check.names = FALSE
)
homes$price <- round(with(homes, exp(3 + 0.6 * log(area) + 0.05 * beds - 0.003 * age + 0.1 * lift +
  0.08 * as.integer(factor(zone)) + rnorm(n, 0, 0.15))), 2)
homes$score[sample(7:n, 15)] <- NA
homes$kind[sample(7:n, 5)] <- NA
homes$w[c(9, 30, 31)] <- 0
write.csv(homes, "homes.csv", row.names = FALSE, quote = FALSE)

year <- function(x) as.POSIXlt(x)$year + 1900
month <- function(x) as.POSIXlt(x)$mon + 1
weekday <- function(x) (as.POSIXlt(x)$wday + 6) %% 7 + 1
factor <- function(x, ref = NULL, ...) if (is.null(ref)) base::factor(x, ...) else relevel(base::factor(x), as.character(ref))

plain <- c(
  "price ~ 1", "price ~ area", "price ~ area + beds + age", "price ~ 0 + area", "price ~ area - 1 + beds",
  "price ~ -1 + zone", "price ~ zone", "price ~ area + zone + kind + lift", "price ~ area * zone",
  "price ~ zone * area", "price ~ area:zone", "price ~ zone + area:zone", "price ~ area + zone:area",
  "price ~ kind:lift", "price ~ zone:kind", "price ~ zone * kind", "price ~ 0 + zone:kind", "price ~ 0 + kind + zone",
  "price ~ 0 + area + kind * lift", "price ~ 0 + area + area:kind", "price ~ 0 + lift + area",
  "price ~ kind + kind:zone", "price ~ kind / area", "price ~ kind + area %in% kind", "price ~ area:kind + area:zone",
  "price ~ (area + beds + kind)^2", "price ~ (area + age + lift + kind)^3 - area:age:lift",
  "price ~ area * beds * lift", "price ~ age:beds + area + beds", "price ~ (area + age):(kind + lift)",
  "price ~ (area + kind) / lift", "price ~ .", "log(price) ~ . - sold - w - score + score", "price ~ (. - zone - sold - w - kind + kind)^2",
  "price ~ area + I(area^2) + I(beds * age)", "price ~ I(-area^2 / 100 + 2^-beds) + I(age %% 7) + I(age %/% 10)",
  "price ~ area + I(2 * area) + age", "price ~ area + age + I(area + age) + beds", "price ~ area + area^2 + area:area",
  "log(price) ~ log(area) + sqrt(age) + log1p(age) + log10(score)", "sqrt(price) ~ exp(score) + abs(age - 40)",
  "log10(price) ~ log(area, 2) + log2(beds) + round(score, 1) + pmin(age, 50) + pmax(area, 60, age)",
  "I(price / 1000) ~ factor(beds) + area", "price ~ factor(beds, ref = 3) * area", "price ~ factor(zone, ref = \"quay\") + lift",
  "scale(price) ~ scale(area) * scale(score)", "price ~ scale(age, scale = FALSE) + kind",
  "price ~ poly(area, 3)", "price ~ poly(area, 2, raw = TRUE) + poly(age, degree = 4)", "price ~ poly(area, 2) * zone",
  "price ~ kind:poly(age, 2)", "price ~ poly(area, 2):poly(age, 2)", "price ~ ns(area, 4)", "price ~ ns(area, df = 1) + ns(age, 2)",
  "log(price) ~ ns(log(area), 5) + ns(score, 3) * lift", "price ~ ns(age, knots = c(20, 45)) + kind", "price ~ zone:ns(area, 2) + ns(beds, 3)",
  "price ~ sold + area", "price ~ year(sold) + factor(month(sold)) + weekday(sold)", "price ~ factor(year(sold)) * area",
  "price ~ I(area > 70) + I(zone == \"north\" | age < 10) + I(!lift & beds >= 3)", "price ~ I(zone %in% c(\"quay\", \"west\")) * age",
  "price ~ is.na(score) + ifelse(is.na(score), 0, score)", "price ~ ifelse(age > 50, \"old\", kind) + area",
  "price ~ `1st floor` * lift + log(`1st floor`)", "price ~ 0 + area:kind + area:zone", "price ~ 0 + area:kind + age:lift + age + kind:lift",
  "price ~ I(area - mean(area)) * I((age - median(age)) / sd(age)) + ceiling(score) + I(beds / max(beds))",
  "lift ~ area + zone", "I(price / area) ~ age + as.numeric(lift)"
)
weighted <- c("price ~ area + zone", "log(price) ~ ns(area, 3) + kind * score", "price ~ 0 + zone + area:zone", "price ~ 1")

record <- function(formula, weights) {
  f <- as.formula(formula)
  model <- if (weights) lm(f, homes, weights = w) else lm(f, homes)
  s <- summary(model)
  table <- cbind(coef(model), NA, NA, confint(model))
  table[!is.na(coef(model)), 2:3] <- coef(s)[, c(2, 4)]
  interval <- function(kind) unname(suppressWarnings(predict(model, homes, interval = kind, level = 0.9))[1:6, ])
  list(
    formula = formula, weighted = weights, terms = I(labels(terms(model))), names = I(names(coef(model))), table = unname(table),
    fit = list(
      n_obs = nobs(model), df_residual = df.residual(model), rss = deviance(model), sigma = s$sigma, r_squared = s$r.squared,
      adj_r_squared = s$adj.r.squared, f_statistic = if (is.null(s$fstatistic)) NA else s$fstatistic[[1]],
      log_likelihood = c(logLik(model)), aic = AIC(model), bic = BIC(model)
    ),
    confidence = interval("confidence"), prediction = interval("prediction")
  )
}
records <- c(lapply(plain, record, FALSE), lapply(weighted, record, TRUE))
lines <- sapply(records, jsonlite::toJSON, digits = I(13), auto_unbox = TRUE, na = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "formulas.json")
