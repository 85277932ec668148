"""Splitting delimited text, against Python's csv module."""

import csv
import io
import random

import pytest

from olserve_core.scanning.rows import BAD_QUOTE, BLANK, SPANS_LINES, TEXT_AFTER_QUOTE, room_for, split


def rows_of(text, delimiter=",", is_last=True):
    content = text.encode() if isinstance(text, str) else text
    data = room_for(len(content))
    data.data[: len(content)] = content
    return split(data, len(content), delimiter, is_last)


def cells_of(rows):
    return [rows.cells(row) for row in range(len(rows.grid))]


def written(seed):
    draws = random.Random(seed)
    delimiter = draws.choice(",;\t|")
    pieces = ["a", "12", "é", "日本", " ", '"', ",", ";", "\t", "\n", "\r\n", "x" * 70]
    table = [
        ["".join(draws.choices(pieces, k=draws.randint(0, 4))) for _ in range(3)]
        for _ in range(draws.randint(1, 20))
    ]
    file = io.StringIO()
    quoting, end = draws.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), draws.choice(["\n", "\r\n"])
    csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=end).writerows(table)
    return table, file.getvalue(), delimiter


def test_what_the_csv_module_writes_is_read_back():
    for seed in range(300):
        table, text, delimiter = written(seed)
        rows = rows_of(text if seed % 2 else text.rstrip("\r\n"), delimiter)
        assert cells_of(rows) == table
        assert [rows.grid.texts(column).to_pylist() for column in range(3)] == [*map(list, zip(*table))]
        codes, texts = rows.grid.encoded(1)
        assert texts.take(codes).to_pylist() == [row[1] for row in table]
        assert texts.to_pylist() == list(dict.fromkeys(row[1] for row in table))
        assert not (rows.flags & BAD_QUOTE).any()


def test_a_block_may_end_at_any_byte():
    for seed in range(10):
        table, text, delimiter = written(seed)
        content = text.encode()
        for cut in range(1, len(content)):
            first = rows_of(content[:cut], delimiter, is_last=False)
            assert cells_of(first) + cells_of(rows_of(content[first.bounds[-1] :], delimiter)) == table


def test_careless_quotes_are_read_as_the_csv_module_reads_them():
    draws = random.Random(0)
    for _ in range(3000):
        text = "".join(draws.choices(["a", "b", '"', ",", "\n", "\r", "\r\n"], k=draws.randint(1, 14)))
        rows = rows_of(text)
        if not (rows.flags & BAD_QUOTE).any():
            assert cells_of(rows) == [row or [""] for row in csv.reader(io.StringIO(text, newline=""))]
        else:
            with pytest.raises(csv.Error):
                list(csv.reader(io.StringIO(text, newline=""), strict=True))


def test_spaces_may_stand_around_a_quoted_cell():
    assert cells_of(rows_of('1,  "a, b" , 5" pipe\n')) == [["1", " a, b", ' 5" pipe']]


def test_rows_are_flagged():
    rows = rows_of('a,b\n\n ,"\u00a0"\n,日\n"x\ny",1\n"x\ny"z,1\n"open')
    swallowing = SPANS_LINES | TEXT_AFTER_QUOTE | BAD_QUOTE
    assert rows.flags.tolist() == [0, BLANK, BLANK, 0, SPANS_LINES, swallowing, BAD_QUOTE]
