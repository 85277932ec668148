"""What to write in place of a function of R, or of its packages or statsmodels, that the language lacks."""

from collections.abc import Collection

from olserve_core.errors import nearest

_BEFORE_UPLOAD = "Compute it before the upload, and use that column."
_ADVICE = {
    "ln np.log math.log logb": "Write log(x), or log(x, base).",
    "pow power np.power square np.square": "Write a power as I(x^2).",
    "signif": "Write round(x, digits).",
    "logit": "Write qlogis(p), for a p between 0 and 1.",
    "invlogit inv.logit expit": "Write plogis(x).",
    "ihs arcsinh np.arcsinh": "Write asinh(x).",
    "atan2": "Write atan(y / x), where x is positive.",
    "bcPower boxcox BoxCox bcnPower yjPower": "Write I((x^lambda - 1) / lambda), or log(x) for lambda 0.",
    "basicPower": "Write I(x^lambda), or log(x) for lambda 0.",
    "center centre demean": "Write scale(x, scale = FALSE).",
    "standardize standardise zscore rescale": "Write scale(x).",
    "winsorize Winsorize squish": "Write clip(x, lower, upper).",
    "rowSums": "Write I(a + b + c).",
    "rowMeans": "Write I((a + b + c) / 3).",
    "rcs cr nsk": "Write ns(x, df), which is a natural cubic spline.",
    "lspline lsp": "Write bs(x, knots = c(...), degree = 1).",
    "pol": "Write poly(x, degree, raw = TRUE).",
    "lo loess pspline smooth.spline": "Write ns(x, df) for a smooth curve.",
    "te ti t2": "Write ns(a, 4) * ns(b, 4), or spatial(lat, lon) for a position.",
    "fourier harmonic": "Write sin(2 * pi * t / period) + cos(2 * pi * t / period).",
    "ntile cut2 cut_number qcut pd.qcut quantcut": (
        "Write cut(x, quantile(x, 0:4 / 4), include.lowest = TRUE), for four groups of one size."
    ),
    "cut_interval cut_width pd.cut": "Write cut(x, 4), or cut(x, c(0, 10, 20)).",
    "paste paste0 str_c fct_cross": "Write interaction(a, b) for a level of each combination.",
    "fct_relevel reorder fct_reorder fct_rev fct_infreq Treatment": (
        'Write factor(x, ref = "a"), or factor(x, levels = c("b", "a")).'
    ),
    "fct_lump fct_lump_min fct_lump_n fct_other": "Write pool(x, min = 10).",
    "recode Recode fct_recode fct_collapse revalue mapvalues": (
        'Write factor(x, levels = c("a", "b", "c"), labels = c("one", "one", "two")).'
    ),
    "case_when case_match switch fcase np.where": "Write ifelse(test, yes, no), nested for more cases.",
    "as_factor strata dummy model.matrix i": "Write factor(x).",
    "contr.sum contr.helmert contr.poly contr.treatment contr.SAS contrasts Sum Helmert Poly": (
        "Write C(x, sum), C(x, helmert), C(x, poly) or C(x, base = 2)."
    ),
    "levels": 'List the levels, as in c("a", "b").',
    "addNA coalesce replace_na fct_explicit_na na.fill nafill": "Write impute(x), or impute(x, value).",
    "na_if replace": "Write ifelse(x == -999, NA, x).",
    "na.omit na.exclude": "Leave it out: incomplete rows are dropped anyway.",
    "is.nan is.null": "Write is.na(x).",
    "isTRUE": "Write impute(x, FALSE).",
    "is.element match": "Write x %in% c(...).",
    "grepl grep str_detect startsWith endsWith": 'Write has_word(x, "word") or has(x, "item").',
    "months": "Write factor(month(d)).",
    "weekdays wday": "Write factor(weekday(d)), in which Monday is 1.",
    "quarter quarters": "Write factor(ceiling(month(d) / 3)).",
    "format strftime floor_date": "Write year(d), month(d) or weekday(d), inside factor() or interaction().",
    "difftime": "Write I(a - b), which counts days.",
    "ymd dmy mdy as.POSIXct strptime": 'Use the date column as it is, or write as.Date("2024-03-25").',
    "row_number seq_along seq_len time trend index n nrow rownames row.names": (
        "row_number() counts the rows in where, weights and derive. For a term, derive a column from it."
    ),
    "which subset filter": 'Give the condition alone as "where", as in "x > 0 & row_number() != 6".',
    "sample": "Derive a sample of the dataset, or hold rows out with a validation.",
    "ave tapply aggregate by": "Derive the groups' values with aggregate, and join them to the dataset.",
    "cluster": 'Fit with "group": "column" and "covariance": "cluster".',
    "Error": 'Name the column as "group", or add it as factor(x).',
    "weights": 'Give them beside the formula, as in "weights": "1 / x".',
    "fitted predict resid residuals rstandard": "Score the dataset with that model, and use the scores.",
    "Q get": "Write the column's name in `back-quotes`.",
    "lag lead L d diff shift cumsum cumprod cummax cummin rollmean rank dense_rank percent_rank order "
    "duplicated nchar substr substring tolower toupper trimws sub gsub day mday yday week hour season "
    "qnorm pnorm dnorm gamma lgamma factorial choose rnorm runif jitter prcomp Surv": _BEFORE_UPLOAD,
}
_EQUIVALENTS = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def advice_for(name: str, functions: Collection[str]) -> str:
    """A sentence to append to a message: the equivalent of a known function, or else a likely spelling."""
    if name in _EQUIVALENTS:
        return f" {_EQUIVALENTS[name]}"
    if (bare := name.removeprefix("np.")) in functions:
        return f" Write {bare}()."
    # A longer or shorter name, such as `rollmax` beside `pmax`, is another function and not a slip.
    alike = [known for known in functions if abs(len(known) - len(name)) <= (len(name) > 3)]
    match = nearest(name, alike, 0.6 if len(name) <= 3 else 0.75)
    return " The manual's page on formulas lists them all." if match is None else f" Did you mean '{match}'?"
