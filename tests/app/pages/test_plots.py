import numpy as np
import pytest

from olserve.pages.formats import number, percent
from olserve.pages.plots import Axis, Chart


@pytest.mark.parametrize("seed", range(50))
def test_tick_labels_are_distinct_and_say_where_they_stand(seed):
    random = np.random.default_rng(seed)
    values = (random.normal(size=2) + random.choice([0, 1e3, 1e7])) * 10 ** random.uniform(-12, 20)
    axis = Axis.over([values], 0, 300)
    places, labels = zip(*axis.ticks())
    read = [float(label.replace("k", "e3").replace("M", "e6").replace("B", "e9")) for label in labels]
    assert len(set(labels)) == len(labels)
    assert axis(np.array(read)) == pytest.approx(places, abs=0.2)


def test_a_log_axis_is_labelled_in_the_values_own_units():
    ticks = Axis(1, 4, 0, 300).ticks("log")
    assert ticks[::2] == [(0, "10"), (100, "100"), (200, "1000")]


def test_a_chart_leaves_out_undefined_points_and_keeps_a_rule_in_its_frame():
    x, y = [0, 1, 2, 3], [0, None, np.inf, 1]
    chart = Chart([x], [y], height=200, width=300)
    assert chart.dots(x, y).count("<circle") == 2
    (x0, y0), (x1, y1) = (map(float, point.split(",")) for point in chart.rule(0, 1).split())
    assert (y0, y1) == (chart.y.start, chart.y.stop)
    assert chart.x.start < x0 < chart.x(0) < chart.x(1) < x1 < chart.x(1.1)


def test_numbers_keep_their_digits():
    values = [63.1, 1234567.8, -0.000123456, 1.887e-6, 0, None, float("nan")]
    assert list(map(number, values)) == ["63.10", "1,234,568", "-0.0001235", "1.887e-06", "0", "–", "–"]
    assert list(map(percent, [0, 0.001, 0.5, 0.999, 1])) == ["0%", "<1%", "50%", ">99%", "100%"]
