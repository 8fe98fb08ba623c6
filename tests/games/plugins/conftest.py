import subprocess
import sys

import pytest

from tests.commands import PROJECT
from zbc_apps.games import catalogue, tickets


@pytest.fixture(scope="session")
def example_site(tmp_path_factory):
    """Where pip has installed the example package."""
    site = tmp_path_factory.mktemp("site")
    flags = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, PROJECT / "examples" / "dice_b"], check=True)
    return site


@pytest.fixture
def use_site(monkeypatch):
    """Makes a directory's packages the only plug-ins, here and in child processes. None makes it no directory."""
    path = list(sys.path)

    def use(site):
        monkeypatch.setattr(sys, "path", [str(site), *path] if site else path)
        monkeypatch.setenv("PYTHONPATH", str(site or ""))
        monkeypatch.setattr(tickets, "_valid_tickets", {})
        for name in ("dice_b", "made_up"):
            sys.modules.pop(name, None)
        catalogue.installed.cache_clear()

    yield use
    use(None)


@pytest.fixture
def dice_b(use_site, example_site, ask):
    """The example's entry in a chain's `plugin_games`."""
    use_site(example_site)
    (listed,) = [game for game in ask("games")["games"] if game["origin"] == "plug-in"]
    return {"name": listed["name"], "fingerprint": listed["fingerprint"]}
