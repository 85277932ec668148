import re

from olserve.settings import Settings


def test_every_setting_is_documented(pytestconfig):
    documented = re.findall(r"`OLSERVE_(\w+)`", (pytestconfig.rootpath / "docs/operations.md").read_text())
    assert set(documented) == {name.upper() for name in Settings.model_fields}
