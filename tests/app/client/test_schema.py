"""The client's types say nothing that the server's OpenAPI schema does not."""

from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

import pytest

from olserve.client import options, predictions, results
from olserve.client.records import Record, Table
from olserve.main import create_app
from olserve.settings import Settings

JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
REPLIES = {kind.__name__: kind for kind in results.Resource.__subclasses__()} | {
    "Alias": results.Alias,
    "Envelope": results.Job,
    "Diagnostics": results.Diagnostics,
    "ComparablesResult": results.Comparables,
    "Anova": results.Terms,
    "Hypotheses": results.Hypotheses,
    "Covariance": results.Covariance,
    "Margins": results.Margins,
    "Effects": results.Terms,
    "PredictReply": predictions.Predictions,
    "Prediction": predictions.Prediction,
}
REQUESTS = {
    "FitRequest": (options.Automatic, {"dataset", "formula"}),
    "SelectionRequest": (options.Selecting, {"dataset", "formula", "method"}),
    "ValidationRequest": (options.Validating, {"model", "method"}),
    "ComparisonRequest": (options.Comparing, {"models", "method", "dataset"}),
    "SimulationRequest": (options.Simulating, {"model", "formula", "strategies"}),
    "StrategyRequest": (options.Strategy, set()),
    "EvaluationBody": (options.Evaluating, {"dataset"}),
    "ScoreBody": (options.Scoring, {"dataset"}),
    "PredictRequest": (options.Predicting, {"rows", "columns"}),
}


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schema")
    app = create_app(Settings(database_url=f"sqlite:///{folder}/unused.db", cache_dir=folder))
    return app.openapi()["components"]["schemas"]


def forms(schema, schemas):
    if "$ref" in schema:
        return forms(schemas[schema["$ref"].rpartition("/")[2]], schemas)
    return (
        [form for each in schema["anyOf"] for form in forms(each, schemas)] if "anyOf" in schema else [schema]
    )


def check(kind, schema, schemas, place):
    """Whatever the schema allows, `kind` describes. A null list is read as an empty one."""
    kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    main, origin = kinds[0], get_origin(kinds[0])
    for form in forms(schema, schemas):
        if form.get("type") == "null":
            assert NoneType in kinds or origin is list, f"{place} can be null"
        elif origin is Literal:
            assert set(form["enum"]) == set(get_args(main)), place
        elif origin is list:
            check(get_args(main)[0], form["items"], schemas, place)
        elif origin is dict:
            assert form["type"] == "object", place
        elif issubclass(main, Record):
            for name, field in get_type_hints(main).items():
                check(field, form["properties"][name], schemas, f"{place}.{name}")
            for name, field in vars(main).items():
                if isinstance(field, Table):
                    (row,) = forms(forms(form["properties"][name], schemas)[0]["items"], schemas)
                    assert field.index in (None, *row["properties"]), f"{place}.{name}"
        else:
            assert form.get("type", "string") == JSON_TYPES[main] or (main, form["type"]) == (
                float,
                "integer",
            ), place


@pytest.mark.parametrize("name", REPLIES)
def test_results_match_the_replies(schemas, name):
    check(REPLIES[name], schemas[name], schemas, name)


@pytest.mark.parametrize("name", REQUESTS)
def test_keywords_cover_the_requests(schemas, name):
    keywords, arguments = REQUESTS[name]
    assert set(get_type_hints(keywords)) | arguments == set(schemas[name]["properties"])


@pytest.mark.parametrize(
    ("choices", "name", "field"),
    [
        (options.ColumnType, "ColumnProfile", "type"),
        (options.Covariance, "FitRequest", "covariance"),
        (options.SelectionMethod, "SelectionRequest", "method"),
        (options.Criterion, "SelectionRequest", "criterion"),
        (options.ValidationMethod, "ValidationRequest", "method"),
        (options.Interval, "ScoreBody", "interval"),
        (options.Unknown | None, "ScoreBody", "unknown"),
    ],
)
def test_choices_match_the_requests(schemas, choices, name, field):
    check(choices, schemas[name]["properties"][field], schemas, field)
