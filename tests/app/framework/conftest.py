import pytest

from olserve.web import aliases, status
from tests.toys import TOYS


@pytest.fixture
def make_client(make_client):
    return lambda **options: make_client(features=[TOYS, aliases.FEATURE, status.FEATURE], **options)
