import numpy as np
import pandas as pd
import pytest

NIGHTS = "id,price,free\n2,$10,t\n1,$30,f\n2,$20,t\n2,$60,f\n3,,t\n,$5,t\n"
LISTINGS = "key,zone,price\n900000000000000001,far,1\n2,b,2\n1,a,3\n,none,4\n"


@pytest.fixture
def derive(client, upload):
    """The reply, with the new dataset's columns as `values`."""
    upload("nights", NIGHTS)
    upload("listings", LISTINGS)

    def derive(*steps, source="nights"):
        reply = client.post(f"/v1/datasets/{source}/derive", json={"steps": steps})
        result = reply.json()
        if reply.status_code == 201:
            rows = client.get(f"/v1/datasets/{result['id']}/rows?limit=10000").json()["items"]
            result["values"] = {c["name"]: [row[c["name"]] for row in rows] for c in result["columns"]}
        return result

    return derive


def join(**fields):
    return {"op": "join", "dataset": "listings", "on": {"id": "key"}} | fields


def test_an_undefined_result_is_reported(derive):
    result = derive({"op": "compute", "columns": {"root": "sqrt(price - 14)"}})
    assert result["values"]["root"][:2] == [None, 4]
    (warning,) = result["warnings"]
    assert warning["message"].endswith("'root' is missing in the rows where it is undefined: 1, 6.")


def test_filter_compute_select_and_drop(client, derive):
    result = derive(
        {"op": "filter", "where": "price > 10"},
        {
            "op": "compute",
            "columns": {"x": "1 / (id - 1)", "price": "price * x", "size": "ifelse(free, 'S', 'L')"},
        },
        {"op": "drop", "columns": ["id"]},
        {"op": "select", "columns": ["size", "price"]},
    )
    assert result["values"] == {"size": ["L", "S", "L"], "price": [None, 20, 60]}
    assert [warning["code"] for warning in result["warnings"]] == ["not_finite"]
    first = result["steps"][0]
    assert (first["where"], first["n_rows_out"], first["n_dropped"], first["n_missing"]) == (
        "price > 10",
        3,
        3,
        1,
    )
    assert result["source"]["id"] == client.get("/v1/datasets/nights").json()["id"]


def test_no_rows_left_is_a_warning(client, derive):
    summary = {"op": "aggregate", "by": ["id"], "columns": {"m": "median(price)"}}
    result = derive({"op": "filter", "where": "price < 0"}, summary, join())
    assert (result["n_rows"], result["warnings"][0]["code"]) == (0, "no_rows")
    assert client.get(f"/v1/datasets/{result['id']}/rows?format=csv").text.count("\n") == 1


def test_aggregates_skip_missing_values_and_keep_a_missing_key(derive):
    columns = {"n": "count()", "priced": "count(price)", "twice": "sum(price * 2)", "share": "mean(free)"}
    assert derive({"op": "aggregate", "by": ["id"], "columns": columns})["values"] == {
        "id": [1, 2, 3, None],
        "n": [1, 3, 1, 1],
        "priced": [1, 3, 0, 1],
        "twice": [60, 180, None, 10],
        "share": [0, 2 / 3, 1, 1],
    }
    assert derive({"op": "aggregate", "columns": {"top": "max(price)"}})["values"] == {"top": [60]}


def test_aggregates_and_joins_agree_with_pandas(derive, upload):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.choice(list("xyz"), 300), "b": random.integers(0, 40, 300)})
    frame["v"] = np.where(random.random(300) < 0.2, np.nan, random.normal(size=300))
    upload("frame", frame.to_csv(index=False))
    functions = ["mean", "median", "min", "max", "count"]
    step = {"op": "aggregate", "by": ["a", "b"], "columns": {name: f"{name}(v)" for name in functions}}
    expected = frame.groupby(["a", "b"])["v"].agg(functions).reset_index()
    pd.testing.assert_frame_equal(pd.DataFrame(derive(step, source="frame")["values"]), expected)
    joined = derive(step, join(dataset="frame", on=["a", "b"]), source="frame")
    pd.testing.assert_frame_equal(pd.DataFrame(joined["values"]), expected.merge(frame, on=["a", "b"]))


def test_a_join_matches_numbers_to_text_and_reports_the_unmatched(derive):
    inner, left = derive(join()), derive(join(how="left"))
    assert (inner["values"]["zone"], inner["values"]["price_right"]) == (["b", "a", "b", "b"], [2, 3, 2, 2])
    assert left["values"]["zone"] == ["b", "a", "b", "b", None, None]
    for result, n_dropped in ((inner, 2), (left, 0)):
        step = result["steps"][0]
        assert (step["n_unmatched_left"], step["n_unmatched_right"], step["n_dropped"]) == (2, 2, n_dropped)
        assert {warning["code"] for warning in result["warnings"]} == {"columns_renamed", "unmatched_rows"}


def test_many_to_many_must_be_asked_for(derive):
    assert derive(join(dataset="nights", on="id"))["code"] == "many_to_many"
    assert derive(join(dataset="nights", on="id", many_to_many=True))["n_rows"] == 11


def test_append_matches_by_name_and_keeps_ids_exact(derive, upload):
    upload("more", "price,id,note,free\n$7,900000000000000001,new,\n")
    result = derive({"op": "append", "dataset": "more"})
    assert {name: values[-3:] for name, values in result["values"].items()} == {
        "id": ["3", None, "900000000000000001"],
        "price": [None, 5, 7],
        "free": [True, True, None],
        "note": [None, None, "new"],
    }
    assert result["warnings"][0]["code"] == "unmatched_columns"


def test_bad_steps_name_the_step_and_the_cause(client, derive, upload):
    upload("euros", "price\n€5\n")
    upload("words", "price\nhigh\n")
    for step, cause in [
        ({"op": "filter", "where": "price"}, "not true or false"),
        ({"op": "filter", "where": "prise > 0"}, "Did you mean 'price'"),
        ({"op": "select", "columns": ["prise"]}, "Did you mean 'price'"),
        ({"op": "drop", "columns": ["id", "price", "free"]}, "every column"),
        ({"op": "aggregate", "by": ["id"], "columns": {"x": "price"}}, "a summary is one of"),
        ({"op": "aggregate", "by": ["id"], "columns": {"id": "count()"}}, "another name"),
        (join(on={"free": "key"}), "'free' is boolean"),
        (join(dataset="absent"), "no dataset 'absent'"),
        ({"op": "append", "dataset": "euros"}, "in €"),
        ({"op": "append", "dataset": "words"}, "number here, but text"),
    ]:
        detail = derive(step)["detail"]
        assert detail.startswith(f"Step 1 ({step['op']})") and cause in detail
    assert len(client.get("/v1/datasets").json()["items"]) == 4


def test_distinct_keeps_the_first_or_last_of_rows_that_are_alike(derive):
    twice = derive({"op": "append", "dataset": "nights"}, {"op": "distinct"})
    assert twice["values"] == derive({"op": "sample", "n": 6})["values"]
    assert (twice["steps"][0]["n_repeated"], twice["steps"][1]["n_dropped"]) == (6, 6)
    assert "6 of the 6 rows" in twice["warnings"][0]["message"]
    assert derive({"op": "distinct", "by": ["id"]})["values"]["price"] == [10, 30, None, 5]
    assert derive({"op": "distinct", "by": ["id"], "keep": "last"})["values"]["price"] == [30, 60, None, 5]


def test_a_sample_is_seeded_and_keeps_the_order(derive, upload):
    upload("many", "n\n" + "\n".join(map(str, range(1000))))
    first, again, other = (
        derive({"op": "sample", "n": 100, "seed": seed}, source="many")["values"]["n"] for seed in (1, 1, 2)
    )
    assert first == again == sorted(set(first)) != other
    assert len(first) == 100
    assert 400 < np.mean(first) < 600
    assert derive({"op": "sample", "n": 7})["warnings"][0]["code"] == "sample_too_large"


def test_levels_match_across_files_that_prefer_other_spellings(derive, upload):
    upload("upper", "zone,a\nNorth,1\nNorth,2\nnorth,3\n")
    upload("lower", "zone,b\nnorth,4\n")
    assert derive({"op": "append", "dataset": "lower"}, source="upper")["values"]["zone"] == ["North"] * 4
    assert derive(join(dataset="lower", on="zone"), source="upper")["values"]["b"] == [4] * 3


def test_zero_has_no_sign_as_a_key(derive, upload):
    upload("zeros", "x,y\n0.0,1.5\n-0.0,1.5\n")
    assert derive({"op": "distinct"}, source="zeros")["n_rows"] == 1
    assert (
        derive({"op": "aggregate", "by": ["x"], "columns": {"n": "count()"}}, source="zeros")["n_rows"] == 1
    )
