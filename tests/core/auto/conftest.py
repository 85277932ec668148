import pytest

from olserve_core import dump_model, fit_automatic, load_model
from tests.core.auto.exports import export


@pytest.fixture(scope="session")
def model():
    data, _ = export(2400, 0)
    data.loc[[4, 9, 99], "price"] = [99_999, 99_999, 0]
    return load_model(dump_model(fit_automatic("price", data)))
