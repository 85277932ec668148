"""Files that could pass for something else are read rightly, or refused with the remedy."""

from datetime import date, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pytest

from olserve_core.errors import InputError
from tests.app.datasets.saving import COLUMNS, CSV, FLATS, PLAIN_FIT, ROWS, arrow, parquet, workbook
from tests.app.datasets.test_types import text_of

BY_ZONE = FLATS.sort_values("zone")[["zone", "area", "price"]]


def predict(client, **row):
    return (
        client.post("/v1/models/fit@latest/predict", json={"rows": [row]})
        .json()["predictions"][0]
        .get("value")
    )


@pytest.mark.parametrize("template", ["{}", "€{}", "{} kr", "R${}", "{} m²"])
def test_dots_among_whole_numbers_may_group_thousands(read, template):
    text = text_of(x=map(template.format, ["850", "990", "1.100", "1.450", "2.000"]), y=["0.5"] * 5)
    with pytest.raises(InputError, match=r"1\.100.*\?decimal=,"):
        read(text)
    assert read(text, decimal=",").columns["x"] == [850, 990, 1100, 1450, 2000]


@pytest.mark.parametrize("cells", [["1.100", "1.450", "2.000"], ["1.125 kr", "1.457 kr"], ["855", "1.125"]])
def test_other_dots_that_may_group_thousands(read, cells):
    with pytest.raises(InputError, match="decimal"):
        read(text_of(x=cells))


@pytest.mark.parametrize("cells", [["1.125", "2", "3.375"], ["850", "1.100", "1.25"], ["0.500", "1.100"]])
def test_plain_decimals_need_no_override(read, cells):
    assert read(text_of(x=cells)).columns["x"] == list(map(float, cells))


def with_subtotals(label, summary="sum", last="Grand Total"):
    rows = [["zone", "area", "price"]]
    for zone, group in BY_ZONE.groupby("zone"):
        rows += [
            *group.to_numpy().tolist(),
            [label.format(zone), *group[["area", "price"]].agg(summary).round(1)],
        ]
    return [*rows, [last, *BY_ZONE[["area", "price"]].agg(summary).round(1)]]


def as_csv(rows):
    return pd.DataFrame(rows).to_csv(index=False, header=False)


SORTED = BY_ZONE.to_csv(index=False)
SUMMARIES = {
    "subtotals": as_csv(with_subtotals("{} Total")),
    "in a sheet": workbook(flats=with_subtotals("Total {}")),
    "alike": as_csv(with_subtotals("Total", last="Total")),
    "averages": as_csv(with_subtotals("{} Average", "mean", "Grand Average")),
    "a source below": SORTED + "Total,542,1270\nSource: agency\n",
    "grouped digits": SORTED + 'Total,542,"1,270"\n',
    "several": SORTED + "Total,542,1270\nAverage,67.75,158.75\nMax,110,251\n",
    "no label": SORTED + ",542,1270\n",
    "among the numbers": SORTED + ",TOTAL:,1270\n",
    "on top": SORTED.replace("\n", "\nTotal,542,1270\n", 1),
    "of hidden rows too": SORTED + "Total,,2000\n",
}


@pytest.mark.parametrize("kind", SUMMARIES)
def test_summary_rows_are_left_out_and_named(read, kind):
    result = read(SUMMARIES[kind])
    assert result.columns == BY_ZONE.to_dict("list")
    assert "row " in result.warnings["total_skipped"]


@pytest.mark.parametrize(
    "text",
    [
        "brand,pumps\nEsso,2\nBP,2\nTotal,4\nShell,3\nTotal,6\n",
        "product,price\nColgate,2\nColgate,3\nColgate Total,4\n",
        "host,price\nAnn,50\nBob,60\nMax,60\n",
        "zone,beds,price\na,1,50\nb,2,60\n,3,80\n",
    ],
)
def test_a_listing_is_not_taken_for_a_summary(read, text):
    assert len(read(text).table) == text.count("\n") - 1


def test_a_float32_is_the_decimal_that_it_prints_as(client, fit):
    ratings = pa.array([4.1, 4.7, 4.7, 4.9, 4.7, 4.2, 4.8, 5], pa.float32())
    fit(parquet(COLUMNS | {"rating": ratings}), where="rating >= 4.7")
    assert client.get("/v1/models/fit").json()["fit"]["n_obs"] == 6


@pytest.mark.parametrize("by", "-/.")
def test_two_digit_years_may_come_first(read, by):
    text = text_of(x=[cell.replace("-", by) for cell in ["24-03-25", "24-04-02", "24-11-15", "23-12-30"]])
    with pytest.raises(InputError, match="year_first"):
        read(text)
    assert read(text, year_first=True).columns["x"][1] == "2024-04-02"
    assert read(text, day_first=True).columns["x"][1] == "2002-04-24"


@pytest.mark.parametrize(
    ("cells", "type", "values"),
    [
        (["25/03/24", "02/04/24"], None, ["2024-03-25", "2024-04-02"]),
        (["98-03-25", "04-04-02"], None, ["1998-03-25", "2004-04-02"]),
        (["4/15/55", "5/1/21"], None, ["1955-04-15", "2021-05-01"]),
        (["2024-01-01T00:00:00+01:00", "2024-07-01T00:00:00+02:00"], None, ["2024-01-01", "2024-07-01"]),
        (
            ["45292", "45292.5", "2024-01-02"],
            "date",
            ["2024-01-01T00:00:00", "2024-01-01T12:00:00", "2024-01-02T00:00:00"],
        ),
        (["350k", "1.2M", "90000"], None, [350_000, 1_200_000, 90_000]),
        (["９７．７", "１２"], None, [97.7, 12]),
        (["South", "South.", "Ｓｏｕｔｈ", "South"], None, ["South"] * 4),
        (["14K", "18K"], None, ["14K", "18K"]),
        (["101", "2E1", "305", "12E3"], None, ["101", "2E1", "305", "12E3"]),
        (["+33612345678", "+3212345678"], None, ["+33612345678", "+3212345678"]),
        (["1e+05", "2E+01", "5"], None, [100_000, 20, 5]),
        (["a", "\\N", "b"], None, ["a", None, "b"]),
        (["north", "North", "NORTH", "North", "South", "south"], None, ["North"] * 4 + ["South"] * 2),
        (["Old  Town", "Old Town", "old town", "Old Town"], None, ["Old Town"] * 4),
        (["North", "north"], "text", ["North", "north"]),
        (["aB3x", "Ab3X", "ab", "AB", "aBcD", "AbCd"], None, ["aB3x", "Ab3X", "ab", "AB", "aBcD", "AbCd"]),
        (["-999", "-1200", "40"], None, [-999, -1200, 40]),
        (["999", "450", "700"], None, [999, 450, 700]),
    ],
)
def test_cells_are_read_as_they_were_meant(read, cells, type, values):
    result = read(text_of(x=cells), types={"x": type} if type else {})
    assert (result.columns["x"], result.readings["x"].refusal) == (values, None)


@pytest.mark.parametrize(
    "cells",
    [["1", "2", "3", *"?????"], ["1.5", *["-", "unknown"] * 4], ["30", "45", "9999"], ["3", "-99.0", "400"]],
)
def test_other_marks_for_missing_are_strays(read, cells):
    assert "row " in read(text_of(x=cells)).readings["x"].refusal


def test_a_code_for_missing_is_refused_until_it_is_settled(client, fit):
    text = CSV + "-999,1,a,100,5\n"
    assert "?na=-999" in fit(text).json()["detail"]
    assert fit(text, type="area:number")["area"] < 0.1
    assert fit(text, na="-999") == pytest.approx(PLAIN_FIT)
    assert predict(client, area=-999) == predict(client, area=None) != predict(client, area=-998)


def test_na_names_words_numbers_and_dates(read):
    text = text_of(x=["1.5", "-1.0", "?"], zone=["a", "?", "-1"], day=["1/1/1900", "3/25/2024", "?"])
    assert read(text, na=("-1", "?", "1900-01-01")).columns == {
        "row": ["r"] * 3,
        "x": [1.5, None, None],
        "zone": ["a", None, None],
        "day": [None, "2024-03-25", None],
    }


def test_a_model_takes_every_spelling_of_a_level(client, fit, upload):
    text = "zone,price\nNorth,1\nnorth,2\nNORTH,3\nSouth,5\nsouth,7\n"
    assert fit(text, "price ~ zone") == pytest.approx({"(Intercept)": 2, "zone[South]": 4})
    assert predict(client, zone="SOUTH") == pytest.approx(6)
    assert fit(text, "price ~ 1", where="zone == 'north'") == pytest.approx({"(Intercept)": 2})
    assert upload("again", text)["warnings"][0]["code"] == "levels_merged"


def test_a_zoned_time_keeps_its_day_in_a_fit_and_a_prediction(client, fit):
    days = pd.date_range("2024-01-01", periods=4, freq="MS", tz="Europe/Paris")
    content = pd.DataFrame({"day": days, "price": [1.0, 2, 3, 4]}).to_parquet()
    assert list(fit(content, "price ~ month(day)").values()) == pytest.approx([0, 1], abs=1e-9)
    assert predict(client, day="2024-01-31T23:00:00Z") == pytest.approx(2)


def test_arrow_s_types_keep_their_meaning(read):
    far = parquet({"x": [datetime(9999, 12, 31)]}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(far).columns == {"x": ["9999-12-31"]}
    spans = {unit: pa.array([timedelta(hours=36), None], pa.duration(unit)) for unit in ("s", "ns")}
    intervals = {"mixed": pa.array([(0, 1, 12 * 3600 * 10**9), None], pa.month_day_nano_interval())}
    assert [*read(parquet(spans)).columns.values(), *read(arrow(intervals)).columns.values()] == [
        [1.5, None]
    ] * 3
    assert read(workbook(flats=[["a", "b"], [timedelta(hours=36), date(2024, 1, 1)]])).columns["a"] == [1.5]


def test_a_damaged_page_is_refused(read):
    content = parquet(
        {"x": [1.5] * 9 + [2.5]}, compression=None, use_dictionary=False, write_page_checksum=True
    )
    at = content.index(b"\xf8\x3f" + bytes(6) + b"\xf8\x3f")
    with pytest.raises(InputError, match=r"damaged.*checksum"):
        read(content[:at] + b"\xf9" + content[at + 1 :])


def test_what_pandas_declares_is_respected(client, fit):
    shuffled = FLATS[["area", "price"]].iloc[[5, 0, 1, 7, 2, 3, 6, 4]]
    assert fit(shuffled.to_parquet(), "price ~ .") == pytest.approx(PLAIN_FIT)
    for beds in (FLATS["beds"].astype(str), FLATS["beds"]):
        found = fit(FLATS.assign(beds=beds.astype("category")).to_parquet(), "price ~ beds")
        assert list(found.values()) == pytest.approx([87, 74.667, 113.5, 123], abs=1e-3)
    ordered = FLATS.assign(zone=pd.Categorical(FLATS["zone"], ["c", "unused", "a", "b"]))
    assert list(fit(ordered.to_parquet(), "price ~ zone")) == ["(Intercept)", "zone[a]", "zone[b]"]
    assert client.get("/v1/datasets/file").json()["columns"][2]["levels"] == ["c", "a", "b"]


@pytest.mark.parametrize("margin", [0, 1])
def test_merged_cells_are_filled_down(read, margin):
    rows = [[]] * margin + [[None] * margin + row for row in [list(BY_ZONE), *BY_ZONE.to_numpy().tolist()]]
    merged = ["B3:B5", "B6:B8", "B9:B10"] if margin else ["A2:A4", "A5:A7", "A8:A9"]
    assert read(workbook(merged, flats=rows)).columns == BY_ZONE.to_dict("list")


def test_a_csv_download_uploads_as_the_same_data(client, upload):
    columns = {
        "=note": ["-", "+33 1 23", "'-", "=1+1"],
        "at": [datetime(2024, 3, 4, 5, 6, 7, 123456 + i) for i in range(4)],
        "x": [850, 1.125, 2, None],
        "price": ROWS[1][3:4] * 4,
    }
    upload("first", parquet(columns))
    text = client.get("/v1/datasets/first/rows?format=csv").text
    assert not any(line.lstrip('"').startswith(tuple("=+-")) for line in text.splitlines())
    upload("second", text)
    rows = client.get("/v1/datasets/second/rows").json()["items"]
    columns["at"] = [moment.isoformat() for moment in columns["at"]]
    assert {name: [row[name] for row in rows] for name in columns} == columns


@pytest.mark.parametrize("name", ["End of terrace", "*Sunny flat", "Updated cottage"])
def test_the_last_row_of_a_padded_file_is_no_note(read, name):
    text = f"name, beds, price\nOld Mill, 1, 50\nRed Barn, 2, 95\n{name}, 4, 120\n"
    assert read(text).columns["price"] == [50, 95, 120]
    assert read(text + "Source: agency, June\n").columns["price"] == [50, 95, 120]


def test_a_cell_too_many_is_no_row_name_under_a_header_without_quotes(read):
    with pytest.raises(InputError, match="Line 2 has 3 cell"):
        read('name,area\n"Old Mill",30,5\n"Red Barn",45,5\n')


def test_a_host_called_max_may_have_the_figures_of_a_summary(read):
    assert read("host,beds,price\nAnn,1,50\nMax,3,120\nBob,3,120\nCy,2,80\n").columns["beds"] == [1, 3, 3, 2]


@pytest.mark.parametrize(
    "save", [lambda cells: workbook(flats=[["x"], *zip(cells)]), lambda c: parquet({"x": c})]
)
def test_a_typed_number_keeps_its_digits_as_text(read, save):
    assert read(save([1.234, 2.5]), types={"x": "text"}).columns["x"] == ["1.234", "2.5"]
