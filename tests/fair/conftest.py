import pytest

from zbc_apps.fair import hash_chain


@pytest.fixture(autouse=True)
def _short_searches(monkeypatch):
    """A hash that is on no chain would be followed for half a million links."""
    monkeypatch.setattr(hash_chain, "_LONGEST_BLIND_GAP", 5000)
