"""Stored resources, and real values to put in generated requests so that they reach past the 404s."""

import numpy as np
import pandas as pd

NUMBERS = ["area", "beds", "lat", "lon", "host", "sparse", "same", "huge", "lift", "day"]
COLUMNS = [*NUMBERS, "price", "zone", "tags"]
_FORMS = [
    *(
        f"{name}(#)"
        for name in [
            "log",
            "sqrt",
            "exp",
            "scale",
            "factor",
            "impute",
            "clip",
            "pool",
            "year",
            "is.na",
            "n_items",
        ]
    ),
    *["poly(#, 2)", "ns(#, 3)", "spatial(lat, #, 3)", "I(# / #)", "has(tags, 'tv')", "ifelse(# > 2, #, NA)"],
    *["#:#", "# * #"],
    *["#"] * 25,
]
_MODELS = [
    {"formula": "price ~ area + zone", "calibrate": True},
    {"formula": "log(price) ~ ns(area, 3) + zone * lift + day", "group": "host", "covariance": "cluster"},
    {"formula": "sqrt(price) ~ 0 + zone + same + sparse", "weights": "beds"},
    {"formula": "price ~ 1"},
    {"formula": "price ~ area + beds", "where": "area < 35"},
    {"target": "price"},
]
_ESSENTIAL = [
    "dataset",
    "model",
    "models",
    "formula",
    "method",
    "runs",
    "rows",
    "columns",
    "inputs",
    "steps",
    "strategies",
]
_CELLS = [None, "", "x", "$1,234.00", "t", 0, -1, 1e99, 1e308, 10**30, True, [], {}, "2024-02-30"]


def listings(n=60):
    random = np.random.default_rng(0)
    area, beds = np.linspace(30, 150, n).round(), random.integers(1, 5, n)
    return pd.DataFrame(
        {
            "price": (20 + 2 * area + 9 * beds + random.normal(0, 8, n)).round(),
            "area": area,
            "beds": beds,
            "zone": [*random.choice(list("abc"), n - 1), "rare"],
            "lift": random.random(n) < 0.5,
            "day": pd.date_range("2024-01-01", periods=n, freq="5D").strftime("%Y-%m-%d"),
            "lat": random.normal(48, 0.1, n),
            "lon": random.normal(2, 0.1, n),
            "host": random.integers(0, 12, n),
            "tags": random.choice(["wifi; tv", "wifi", ""], n),
            "sparse": np.where(random.random(n) < 0.3, np.nan, random.normal(size=n)),
            "same": 1,
            "huge": random.normal(size=n) * 1e90,
        }
    )


class World:
    """One or more of every kind of resource. Whatever generated requests store joins them."""

    def __init__(self, api, random):
        self.random, self.ids = random, {}
        self.rows = listings().replace({np.nan: None}).to_dict("records")

        def store(path, body, **parameters):
            reply = api.post(f"/v1/{path}", json=body, params=parameters).raise_for_status()
            self.remember(reply.headers["location"])

        for rows in (self.rows[:3], self.rows):
            store("datasets", rows, name="listings")
        for model in _MODELS:
            store("models", {"dataset": "listings", "name": "price", **model})
        scope = {"formula": "price ~ area + beds + zone"}
        for method in ("stepwise", "best_subset"):
            store("selections", {"dataset": "listings", "method": method, **scope})
        store("validations", {"model": "price"})
        store("comparisons", {"models": ["price@1", "price@2"]})
        store("simulations", {"model": "price", "strategies": [{"method": "forward"}], "runs": 5, **scope})
        for kind in ("evaluations", "scores"):
            store(f"models/price/{kind}", {"dataset": "listings"})
        self.export = api.get("/v1/models/price@2/export").json()
        store("models/import", self.export)

    def remember(self, location):
        kind, identifier = location.split("/")[-2:]
        self.ids.setdefault(kind, []).append(identifier)

    def ref(self, kind):
        return self.random.choice(self.ids[kind])

    def term(self):
        form = self.random.choice(_FORMS)
        while "#" in form:
            form = form.replace("#", self.random.choice([*NUMBERS, "zone", "area", "beds"]), 1)
        return form

    def value(self, field):
        """A likely value for a field, or None if there is none."""
        choice, sample = self.random.choice, self.random.sample
        row = choice(self.rows)
        match field:
            case "dataset":
                return choice(["listings", self.ref("datasets")])
            case "model" | "against":
                return choice(["price", self.ref("models")])
            case "models":
                return sample(self.ids["models"], 2)
            case "formula":
                response = choice(["price", "price", "price", "log(price)", "I(1 / price)", self.term()])
                terms = [self.term() for _ in range(choice([1, 2, 4]))]
                return f"{response} ~ {choice(['', '', '', '0 + '])}{' + '.join(terms)}"
            case "where":
                return choice(["price > 0", "area < 34", "zone != 'a'", f"{self.term()} > 1"])
            case "target" | "weights" | "group" | "fold_column" | "stratify" | "time_column":
                return choice(COLUMNS)
            case "predictors" | "exclude" | "keep" | "by" | "on" | "keep_na":
                return sample(COLUMNS, choice([1, 2]))
            case "name" | "alias":
                return choice(["spare", "other"])
            case "rows":
                return [row, dict(sample(list(row.items()), 9)), row | {choice(COLUMNS): choice(_CELLS)}]
            case "columns":
                return choice(
                    [
                        {name: [cell, choice(_CELLS)] for name, cell in row.items()},
                        {"made": choice(["{}", "mean({})", "count({})"]).format(self.term())},
                        sample(COLUMNS, 3),
                    ]
                )
            case "strategies":
                methods = ["forward", "backward", "stepwise", "best_subset", "all_subsets"]
                return [{"method": choice(methods), "criterion": choice(["aic", "bic", "cp", "cv", "boot"])}]
            case "inputs":
                return [{"name": k, "datatype": "FP64", "shape": [1], "data": [v]} for k, v in row.items()]
            case "folds" | "repeats" | "resamples" | "runs" | "top" | "max_size" | "limit":
                return choice([1, 2, 3, 7])
            case "test_fraction" | "validation_fraction" | "time_limit":
                return choice([0.01, 0.3, 0.5, 0.99])

    def blend(self, generated, share=0.3):
        """The generated JSON, with most of its values made real and only a share of its options kept."""
        if isinstance(generated, list):
            return [self.blend(item, 1) for item in generated[:3]]
        if not isinstance(generated, dict):
            return generated
        blended = {}
        for field, value in generated.items():
            if field in _ESSENTIAL or self.random.random() < share:
                real = self.value(field) if self.random.random() < 0.93 else None
                blended[field] = self.blend(value, 1) if real is None else real
        return blended

    def adapt(self, case):
        """Leave one case in five as it was generated."""
        if self.random.random() < 0.2:
            return
        if "{ref}" in case.path:
            case.path_parameters["ref"] = self.ref(case.path.split("/")[2])
        if "{alias}" in case.path:
            case.path_parameters["alias"] = self.value("alias")
        if "{name}" in case.path:
            case.path_parameters["name"] = "price"
        if "{version}" in case.path:
            case.path_parameters["version"] = self.random.randint(1, len(_MODELS))
        case.query, case.headers = self.blend(dict(case.query or {})), {}
        if case.path == "/v1/datasets" and case.method == "POST":
            case.body, case.media_type = listings(self.random.randint(1, 30)).to_csv(index=False), "text/csv"
        elif case.path == "/v1/models/import":
            case.body = self.export
        elif isinstance(case.body, dict):
            case.body = self.blend(case.body)
            if case.path == "/v1/simulations":
                case.body.setdefault("runs", 5)
            if case.path == "/v1/models" and "target" not in case.body:
                case.body["formula"] = self.value("formula")
