"""Everything that a client can do, written once for `Client` and `AsyncClient`."""

import builtins
import io
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Literal, Unpack

lazy import pyarrow.parquet as pq
lazy from pandas import DataFrame

from olserve.client import batches, results, uploads
from olserve.client import options as o
from olserve.client.connections import operation
from olserve.client.encoding import Ref, encode, path_of
from olserve.client.flows import Call, Conversation, Flow, creation
from olserve.client.predictions import Predictions
from olserve.client.records import Json, table
from olserve.client.results import Alias, Dataset, Job, Model, Resource, Status, Validation
from olserve.client.uploads import File, OnProgress, Upload


class Operations:
    _server: Conversation

    @operation
    def upload(
        self,
        source: File | DataFrame | builtins.list[Json],
        name: str | None = None,
        *,
        types: Mapping[str, o.ColumnType] | None = None,
        keep_na: Sequence[str] = (),
        progress: OnProgress | None = None,
        **options: Unpack[o.Reading],
    ) -> Flow[Dataset]:
        """Store a path, bytes, an open file, a DataFrame or a list of dicts."""
        packed = yield partial(uploads.pack, source)
        overrides = [f"{column}:{kind}" for column, kind in {**packed.types, **(types or {})}.items()]
        query = {"name": name, "type": overrides, "keep_na": [*packed.keep_na, *keep_na], **options}
        body = yield partial(Upload, packed.file, progress)
        return Dataset((yield from self._server.json(creation(Dataset.collection(), body, query))))

    @operation
    def link(
        self,
        source: str,
        path: str,
        name: str | None = None,
        *,
        types: Mapping[str, o.ColumnType] | None = None,
        keep_na: Sequence[str] = (),
        **options: Unpack[o.Reading],
    ) -> Flow[Dataset]:
        """Make a dataset of Parquet files that stay where they are, in a source that the server names."""
        overrides = [f"{column}:{kind}" for column, kind in (types or {}).items()]
        query = {"type": overrides, "keep_na": keep_na, **options}
        call = creation(path_of(Dataset, "link"), {"source": source, "path": path, "name": name}, query)
        return Dataset((yield from self._server.json(call)))

    @operation
    def derive(self, dataset: Ref, steps: Sequence[Json], name: str | None = None) -> Flow[Dataset]:
        """Make a dataset by steps such as `{"op": "filter", "where": "price > 0"}`."""
        call = creation(path_of(Dataset, dataset, "derive"), {"steps": steps, "name": name})
        return Dataset((yield from self._server.json(call)))

    @operation
    def rows(self, dataset: Ref, *, columns: Sequence[str] = ()) -> Flow[DataFrame]:
        """All of a dataset's rows."""
        reply = yield from self._server.send(_download(dataset, "parquet", columns))
        return (yield partial(_read_parquet, reply.content))

    @operation
    def records(
        self, dataset: Ref, *, limit: int | None = None, columns: Sequence[str] = ()
    ) -> Flow[builtins.list[Json]]:
        """A dataset's rows as dicts, which needs no pandas."""
        path = path_of(Dataset, (yield from self._pin(Dataset, dataset)), "rows")
        return (yield from self._server.items(path, limit, columns=columns))

    @operation
    def download(
        self, dataset: Ref, format: Literal["csv", "parquet"] = "csv", *, columns: Sequence[str] = ()
    ) -> Flow[bytes]:
        """A dataset as a file. In CSV, text that a spreadsheet would run starts with an apostrophe."""
        return (yield from self._server.send(_download(dataset, format, columns))).content

    @operation
    def fit(
        self,
        dataset: Ref,
        formula: str | None = None,
        *,
        progress: OnProgress | None = None,
        **options: Unpack[o.Automatic],
    ) -> Flow[Model]:
        """Fit a formula in R's notation or, with `target=`, an automatic model."""
        return self._server.run(Model, {"dataset": dataset, "formula": formula, **options}, progress)

    @operation
    def select(
        self,
        dataset: Ref,
        formula: str,
        method: o.SelectionMethod = "stepwise",
        *,
        progress: OnProgress | None = None,
        **options: Unpack[o.Selecting],
    ) -> Flow[results.Selection]:
        """Choose among a formula's terms. The winner is stored as the result's `model`."""
        body = {"dataset": dataset, "formula": formula, "method": method, **options}
        return self._server.run(results.Selection, body, progress)

    @operation
    def validate(
        self,
        model: Ref,
        method: o.ValidationMethod = "kfold",
        *,
        progress: OnProgress | None = None,
        **options: Unpack[o.Validating],
    ) -> Flow[Validation]:
        """Measure a model's errors on rows that it did not see."""
        return self._server.run(Validation, {"model": model, "method": method, **options}, progress)

    @operation
    def compare(
        self,
        models: Sequence[Ref],
        method: o.ValidationMethod | None = None,
        *,
        dataset: Ref | None = None,
        progress: OnProgress | None = None,
        **options: Unpack[o.Comparing],
    ) -> Flow[results.Comparison]:
        """Rank models on one set of splits, or on a new `dataset`."""
        body = {"models": models, "method": method, "dataset": dataset, **options}
        return self._server.run(results.Comparison, body, progress)

    @operation
    def simulate(
        self,
        model: Ref,
        formula: str,
        strategies: Sequence[o.Strategy],
        *,
        progress: OnProgress | None = None,
        **options: Unpack[o.Simulating],
    ) -> Flow[results.Simulation]:
        """Treat a model as the truth, and see how each strategy selects from the formula."""
        body = {"model": model, "formula": formula, "strategies": strategies, **options}
        return self._server.run(results.Simulation, body, progress)

    @operation
    def evaluate(
        self, model: Ref, dataset: Ref, *, progress: OnProgress | None = None, **options: Unpack[o.Evaluating]
    ) -> Flow[results.Evaluation]:
        """A model's errors, interval coverage and drift on other data."""
        path = path_of(Model, model, "evaluations")
        return self._server.run(results.Evaluation, {"dataset": dataset, **options}, progress, path)

    @operation
    def score(
        self, model: Ref, dataset: Ref, *, progress: OnProgress | None = None, **options: Unpack[o.Scoring]
    ) -> Flow[results.Score]:
        """Price a stored dataset into a new one."""
        path = path_of(Model, model, "scores")
        return self._server.run(results.Score, {"dataset": dataset, **options}, progress, path)

    @operation
    def predict(
        self,
        model: Ref,
        rows: Json | Iterable[Json] | DataFrame,
        *,
        progress: OnProgress | None = None,
        **options: Unpack[o.Predicting],
    ) -> Flow[Predictions]:
        """Price one row, or any number. A bad row fails alone; if all fail, their `Problem` is raised."""
        return batches.predict(self._server, model, rows, options, progress)

    @operation
    def schema(self, model: Ref) -> Flow[Json]:
        """The JSON Schema of a row that the model can price."""
        return self._server.get(path_of(Model, model, "schema"))

    @operation
    def comparables(
        self, model: Ref, row: Json, *, limit: int | None = None, columns: Sequence[str] | None = None
    ) -> Flow[results.Comparables]:
        """The training rows most like a row, nearest first, with their prices adjusted to it."""
        call = creation(
            path_of(Model, model, "comparables"), {"row": row, "limit": limit, "columns": columns}
        )
        return results.Comparables((yield from self._server.json(call)))

    @operation
    def diagnostics(self, model: Ref) -> Flow[results.Diagnostics]:
        """Findings in plain words, tests of the assumptions, and collinearity."""
        return results.Diagnostics((yield from self._server.get(path_of(Model, model, "diagnostics"))))

    @operation
    def observations(
        self,
        model: Ref,
        *,
        sort: str | None = None,
        limit: int | None = None,
        columns: Sequence[str] = (),
        dfbetas: bool = False,
    ) -> Flow[DataFrame]:
        """Each training row's residual and influence. `sort="-cooks_distance"` puts the worst first."""
        path = path_of(Model, (yield from self._pin(Model, model)), "observations")
        rows = yield from self._server.items(path, limit, sort=sort, columns=columns, dfbetas=dfbetas)
        return (yield partial(table, rows, "row"))

    @operation
    def levels(self, model: Ref, column: str | None = None, *, limit: int | None = None) -> Flow[DataFrame]:
        """The effect of each level of a random or absorbed factor."""
        return (
            yield partial(table, (yield from self._items(model, "levels", limit, column=column)), "level")
        )

    @operation
    def level_records(
        self, model: Ref, column: str | None = None, *, limit: int | None = None
    ) -> Flow[builtins.list[Json]]:
        """`levels` as dicts, which needs no pandas."""
        return self._items(model, "levels", limit, column=column)

    @operation
    def design(self, model: Ref, *, limit: int | None = None) -> Flow[DataFrame]:
        """The design matrix of the training rows."""
        return (yield partial(table, (yield from self._items(model, "design", limit)), "row"))

    @operation
    def design_records(self, model: Ref, *, limit: int | None = None) -> Flow[builtins.list[Json]]:
        """`design` as dicts, which needs no pandas."""
        return self._items(model, "design", limit)

    @operation
    def hypotheses(
        self, model: Ref, equations: str | Sequence[str], *, level: float | None = None
    ) -> Flow[results.Hypotheses]:
        """Test equations in the coefficients, such as `area = 60`: each alone, and all together."""
        body = {"hypotheses": [equations] if isinstance(equations, str) else equations, "level": level}
        call = Call("POST", path_of(Model, model, "hypotheses"), encode(body))
        return results.Hypotheses((yield from self._server.json(call)))

    @operation
    def covariance(self, model: Ref, terms: Sequence[str] = ()) -> Flow[results.Covariance]:
        """The covariance matrix of all the coefficients, or of those of some terms."""
        return results.Covariance(
            (yield from self._server.get(path_of(Model, model, "covariance"), term=terms))
        )

    @operation
    def margins(
        self, model: Ref, *, by: str | None = None, slope: str | None = None, level: float | None = None
    ) -> Flow[results.Margins]:
        """The adjusted mean at each level of `by`, or the average marginal effect of `slope`."""
        call = Call(
            "POST", path_of(Model, model, "margins"), encode({"by": by, "slope": slope, "level": level})
        )
        return results.Margins((yield from self._server.json(call)))

    @operation
    def held_out(self, validation: Ref, *, limit: int | None = None) -> Flow[DataFrame]:
        """Each row that a validation held out, with its prediction."""
        path = path_of(Validation, (yield from self._pin(Validation, validation)), "observations")
        return (yield partial(table, (yield from self._server.items(path, limit)), "row"))

    @operation
    def anova(
        self, model: Ref, type: Literal[1, 2] = 1, *, against: Ref | None = None
    ) -> Flow[results.Terms]:
        """The F test of each term or, `against` a nested model, of their difference."""
        other = against.id if isinstance(against, results.Reference) else against
        path = path_of(Model, model, "anova")
        return results.Terms((yield from self._server.get(path, type=type, against=other)))

    @operation
    def effects(self, model: Ref) -> Flow[results.Terms]:
        """Each numeric slope alone, beside its adjusted slope."""
        return results.Terms((yield from self._server.get(path_of(Model, model, "effects"))))

    @operation
    def report(self, ref: Ref, kind: type[Resource] = Model) -> Flow[str]:
        """The HTML page of a model, a selection or a study. A result knows its own `kind`."""
        path = path_of(type(ref) if isinstance(ref, Resource) else kind, ref, "report")
        return (yield from self._server.send(Call("GET", path))).text

    @operation
    def promote(self, model: Ref, alias: str = "live") -> Flow[Alias]:
        """Point an alias at this version. A bare model name means its `live` alias."""
        return Alias((yield from self._server.json(Call("PUT", path_of(Model, model, "aliases", alias)))))

    @operation
    def aliases(self, model: Ref | None = None) -> Flow[builtins.list[Alias]]:
        """Every alias of this model's name, or of all models."""
        path = "/v1/aliases" if model is None else path_of(Model, model, "aliases")
        return [*map(Alias, (yield from self._server.items(path)))]

    @operation
    def remove_alias(self, model: Ref, alias: str = "live") -> Flow[None]:
        """Free a version, so that it can be deleted."""
        yield from self._server.send(Call("DELETE", path_of(Model, model, "aliases", alias)))

    @operation
    def export_model(self, model: Ref) -> Flow[bytes]:
        """The model as JSON, for `import_model`."""
        return (yield from self._server.send(Call("GET", path_of(Model, model, "export")))).content

    @operation
    def export_sql(
        self, model: Ref, dialect: Literal["postgres", "duckdb", "sqlite"], table: str = "listings"
    ) -> Flow[str]:
        """One SELECT of a table's rows, with the model's `value` added."""
        query = {"format": "sql", "dialect": dialect, "table": table}
        return (yield from self._server.send(Call("GET", path_of(Model, model, "export"), query=query))).text

    @operation
    def import_model(self, source: File, name: str | None = None) -> Flow[Model]:
        """Store an exported model, from its bytes or a file."""
        call = creation(path_of(Model, "import"), (yield partial(Upload, source)), {"name": name})
        return Model((yield from self._server.json(call)))

    @operation
    def get[R: Resource](self, kind: type[R], ref: Ref, *, progress: OnProgress | None = None) -> Flow[R]:
        """As in `get(Model, "price")`. Waits for unfinished work, and raises the problem of failed work."""
        job = Job((yield from self._server.get(path_of(kind, ref))))
        return (yield from self._server.finish(kind, job, progress))

    @operation
    def list[R: Resource](
        self, kind: type[R], name: str | None = None, *, limit: int | None = None
    ) -> Flow[builtins.list[R]]:
        """As in `list(Model)`: those that succeeded, newest first."""
        found = yield from self._server.items(kind.collection(), limit, name=name, status="succeeded")
        return [*map(kind, found)]

    @operation
    def jobs(self, kind: type[Resource], status: Status | None = None) -> Flow[builtins.list[Job]]:
        """As in `jobs(Validation, "running")`: work at any stage, newest first."""
        return [*map(Job, (yield from self._server.items(kind.collection(), status=status)))]

    @operation
    def cancel(self, kind: type[Resource], ref: Ref) -> Flow[Job]:
        """Stop work. If it has already ended, it stays as it is."""
        return self._server.cancel(kind, ref)

    @operation
    def delete(self, kind: type[Resource], ref: Ref) -> Flow[results.Reference]:
        """As in `delete(Dataset, "ames@1")`. Returns what was deleted."""
        pinned = yield from self._pin(kind, ref)
        yield from self._server.send(Call("DELETE", path_of(kind, pinned)))
        return pinned

    def _items(self, model: Ref, name: str, limit: int | None, **query: object) -> Flow[builtins.list[Json]]:
        path = path_of(Model, (yield from self._pin(Model, model)), name)
        return (yield from self._server.items(path, limit, **query))

    def _pin(self, kind: type[Resource], ref: Ref) -> Flow[results.Reference]:
        """A name can come to mean another version, between two pages or between a DELETE and its retry."""
        if isinstance(ref, str):
            return results.Reference((yield from self._server.get(path_of(kind, ref))))
        return ref


def _download(dataset: Ref, format: str, columns: Sequence[str]) -> Call:
    return Call("GET", path_of(Dataset, dataset, "rows"), query={"format": format, "columns": columns})


def _read_parquet(content: bytes) -> DataFrame:
    return pq.read_table(io.BytesIO(content)).to_pandas(date_as_object=False)
