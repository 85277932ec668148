# Writes selection.json: the paths of R's step() on homes.csv, and what R reports for some subsets.
# Run in this folder, after formulas.R: Rscript selection.R
invisible(Sys.setlocale("LC_COLLATE", "C"))
homes <- na.omit(read.csv("homes.csv", check.names = FALSE))
homes <- homes[homes$w > 0, ]

scopes <- c(
  "price ~ area + beds + age + zone + kind + lift + score + `1st floor`",
  "log(price) ~ (log(area) + age + zone + lift + kind)^2 + score",
  "price ~ area + I(2 * area) + beds + I(area + beds) + factor(beds) + age + zone + kind + score",
  "price ~ poly(area, 3) + zone * factor(beds) + kind * age * lift + score",
  "price ~ 0 + area + beds + age + score + `1st floor` + I(area^2)"
)

path <- function(scope, method, criterion, weighted) {
  homes$w <- if (weighted) homes$w else 1
  full <- lm(as.formula(scope), homes, weights = w)
  null <- update(full, if (attr(terms(full), "intercept")) . ~ 1 else . ~ 0)
  direction <- if (method == "stepwise") "both" else method
  k <- if (criterion == "bic") log(nrow(homes)) else 2
  scale <- if (criterion == "cp") sigma(full)^2 else 0
  start <- if (method == "backward") full else null
  end <- step(start, list(upper = formula(full)), scale, direction, trace = 0, k = k)
  first <- if (method == "backward") drop1(full, scale = scale, k = k) else add1(null, full, scale = scale, k = k)
  list(
    scope = scope, method = method, criterion = criterion, weighted = weighted,
    moves = I(as.character(end$anova$Step[-1])), rss = I(end$anova$`Resid. Dev`), scores = I(end$anova[[6]]),
    candidates = setNames(lapply(2:nrow(first), function(i) unname(unlist(first[i, ]))), rownames(first)[-1])
  )
}
grid <- expand.grid(
  scope = scopes, method = c("forward", "backward", "stepwise"), criterion = c("aic", "bic", "cp"),
  stringsAsFactors = FALSE
)
paths <- unname(Map(path, grid$scope, grid$method, grid$criterion, seq_len(nrow(grid)) %% 2 == 0))

candidates <- c("area", "age", "zone", "lift")
variance <- sigma(lm(reformulate(candidates, "price"), homes, weights = w))^2
describe <- function(terms) {
  model <- lm(reformulate(terms, "price"), homes, weights = w)
  list(
    terms = I(terms), size = model$rank - 1, rss = deviance(model), sigma2 = sigma(model)^2,
    r_squared = summary(model)$r.squared, adj_r_squared = summary(model)$adj.r.squared,
    cp = extractAIC(model, variance)[2], aic = AIC(model), bic = BIC(model),
    cv = mean(rstandard(model, type = "predictive")^2), score = extractAIC(model)[2]
  )
}
subsets <- lapply(unlist(lapply(1:4, combn, x = candidates, simplify = FALSE), recursive = FALSE), describe)

lines <- function(records) paste(sapply(records, jsonlite::toJSON, digits = I(11), auto_unbox = TRUE), collapse = ",\n")
writeLines(c('{"paths": [', lines(paths), '], "subsets": [', lines(subsets), "]}"), "selection.json")
