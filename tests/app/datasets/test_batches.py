"""A column that is converted a batch at a time is read as it would be whole."""

import pytest

from olserve.datasets.reading import blocks, collect, columns

HEADER = "sold;price;rate;other;day\n"
ROWS = [f"{13 + i % 15}/03/2024 10:{i:02};€1.{i:03},50;{i},25;1.234;03/04/2024\n" for i in range(60)]


@pytest.mark.parametrize(
    "late",
    [
        "",
        "01/02/2024 10:00;€1.234;1,5;1.234;03/04/2024\n" * 20,
        "01/02/2024;€5;1;1.234;03/04/2024\n" * 20,
        "02/25/2024 10:00;$1,50;1.234;1.234;03/04/2024\n",
        "soon;ask;inf;1.234;03/04/2024\n",
        "13/03/2024 10:00:00.123456;€1,234.50;1e999;1.234;03/04/2024\n",
        ";;;1.234;03/04/2024\n" * 30,
        "Total;€61.800,00;1785;;\n",
        ";€61.800,00;1785;;\n",
    ],
)
def test_batches_give_the_table_of_the_whole_file(read, monkeypatch, late):
    text = HEADER + "".join(ROWS) + late
    whole = read(text)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 600)
    monkeypatch.setattr(collect, "_MANY_ROWS", 5)
    in_batches = read(text)
    assert in_batches.columns == whole.columns
    assert in_batches.readings == whole.readings
    assert in_batches.warnings == whole.warnings


def test_distinct_times_and_amounts_are_not_kept_as_text(read, monkeypatch):
    def note_texts(found):
        texts.extend(name for name, column in found.items() if isinstance(column, collect.Cells))
        return found, []

    texts = []
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 600)
    monkeypatch.setattr(collect, "_MANY_ROWS", 5)
    monkeypatch.setattr(columns, "without_totals", note_texts)
    assert read(HEADER + "".join(ROWS)).columns["price"] == [1000.5 + i for i in range(60)]
    assert texts == ["other", "day"]
