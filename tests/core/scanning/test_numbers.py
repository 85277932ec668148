"""Plain numbers, against Python's `float` and the grammar that predictions use."""

import math
import random
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from olserve_core.scanning.grid import Grid
from olserve_core.scanning.numbers import read_plain
from olserve_core.spellings import Spelling, read_cell
from olserve_core.spellings.numbers import number_form
from olserve_core.spellings.shapes import shape_of
from olserve_core.spellings.words import NO_VALUE


def read(*texts):
    return read_plain(Grid.of(pa.array(texts, pa.string())), [0])[0]


def assert_rounds_as_float(texts):
    assert read(*texts).values.tobytes() == np.array([float(text) for text in texts]).tobytes()


@pytest.mark.parametrize("form", ["{!r}", "{:.4f}", "{:.12f}", "{:+.18e}", "{:.3E}", "{:.25f}"])
def test_numbers_of_every_size_are_correctly_rounded(form):
    draws = np.random.default_rng(0)
    powers = np.append(draws.integers(-6, 12, 20_000), draws.integers(-323, 308, 3000))
    assert_rounds_as_float([form.format(x) for x in (draws.normal(size=len(powers)) * 10.0**powers).tolist()])


def test_numbers_near_halfway_between_two_floats_are_correctly_rounded():
    draws = random.Random(0)
    texts = [
        "9007199254740993.0",
        "9007199254740995e0",
        "1e23",
        "4503599627370496.5",
        "-0.0",
        "0e99",
        "5e-324",
    ]
    for _ in range(5000):
        below = draws.random() * 10.0 ** draws.randint(-30, 30)
        halfway = (Decimal(below) + Decimal(math.nextafter(below, math.inf))) / 2
        texts += [f"{halfway:.{digits}e}" for digits in (16, 17, 18, 24)]
    assert_rounds_as_float(texts)


def test_any_cell_that_is_plain_is_read_as_the_grammar_reads_it():
    draws, n_plain = random.Random(0), 0
    for _ in range(20_000):
        text = "".join(draws.choices([*"0123.,-+e ", "123", "98765", "E", "x", "é"], k=draws.randint(1, 6)))
        if plain := read(text):
            n_plain += 1
            expected = read_cell(text, "number", Spelling(plain.mark or "."))
            np.testing.assert_equal(plain.values[0], np.nan if expected is None else expected)
            form = number_form(shape_of(text.strip()))
            assert plain.mark_is_proven == bool(plain.mark and (form.proves or "e" in text.lower()))
            assert plain.is_respelled != (text.strip().isdigit() or not text.strip())
    assert n_plain > 3000


@pytest.mark.parametrize("before", ["7", "-7", "1.234", "-1.5", "1,5"])
def test_a_cell_is_read_alike_whatever_stands_far_above_it(before):
    """Short cells take another way once the column's sign and mark are known."""
    draws, above = random.Random(1), [before] * 300
    for _ in range(3000):
        text = "".join(draws.choices([*"0129.,-+e :", "123", "4567", "é"], k=draws.randint(1, 4)))
        near, far = read(before, text), read(*above, text)
        assert (near is None) == (far is None), text
        if near:
            assert near.values[-1:].tobytes() == far.values[-1:].tobytes(), text
            assert replace(near, values=None) == replace(far, values=None), text


def test_words_for_no_value_are_missing():
    assert np.isnan(read(None, *NO_VALUE).values).all()


@pytest.mark.parametrize(
    "texts",
    [
        ["02134"],
        ["9007199254740992"],
        ["1" * 25],
        ["1e999"],
        ["inf"],
        ["1.5", "1,5"],
        ["1,234.5"],
        ["-"],
        ["5,"],
    ],
)
def test_other_cells_are_left_to_the_grammar(texts):
    assert read("1", *texts) is None
