import numpy as np
import pytest
from pytest import approx

from olserve_core import evaluate, fit


def bias_of(model, data):
    return [each.message for each in evaluate(model, data).warnings if each.code == "material_bias"]


@pytest.mark.parametrize("formula", ["log(price) ~ log(area) + zone", "price ~ area * zone"])
def test_a_risen_market_is_a_material_bias_and_a_slight_rise_is_not(homes, formula):
    model = fit(formula, homes)

    assert "too low" in bias_of(model, homes.assign(price=homes.price * 1.15))[0]
    assert not bias_of(model, homes.assign(price=homes.price * 1.03))
    assert not bias_of(model, homes.assign(price=homes.price * 1.15).head(2))


@pytest.mark.parametrize("response", ["price", "log(price)"])
def test_skewed_errors_are_no_bias(homes, response):
    homes["price"] *= np.random.default_rng(1).lognormal(0, 0.8, len(homes))

    assert not bias_of(fit(f"{response} ~ log(area)", homes), homes)


def test_drift_is_ranked_by_its_effect_on_the_price(homes):
    model = fit("price ~ noise + area + zone", homes)
    slopes = model.coefficients.estimate
    area, noise, *_ = evaluate(model, homes.assign(noise=homes.noise + 3, area=homes.area + 5)).drift

    assert (area.column, area.effect) == ("area", approx(5 * slopes["area"]))
    assert (noise.column, noise.effect) == ("noise", approx(3 * slopes["noise"]))
    assert abs(noise.shift) > abs(area.shift)


def test_a_log_model_s_effect_is_in_the_response_s_units(homes):
    model = fit("log(price) ~ log(area) + zone", homes)
    moved = homes.assign(zone="Docks")
    before, after = (np.exp(model.predict(data).linear.mean()) for data in (homes, moved))

    assert evaluate(model, moved).drift[0].effect == approx(after - before)
