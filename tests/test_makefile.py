import shutil
import subprocess
import sys

import pytest

from tests.commands import PROJECT


@pytest.fixture
def only_an_old_python(tmp_path):
    """A path on which python3 is of no use."""
    (tmp_path / "python3").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "python3").chmod(0o755)
    return tmp_path


def test_a_supported_interpreter_is_found_under_its_versioned_name(only_an_old_python):
    (only_an_old_python / "python3.12").symlink_to(sys.executable)
    found = subprocess.check_output([PROJECT / ".ci" / "find_python.sh"], env={"PATH": str(only_an_old_python)})
    assert found.decode().strip() == str(only_an_old_python / "python3.12")


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_with_none_make_says_what_to_install_and_installs_nothing(only_an_old_python):
    shutil.copytree(PROJECT / ".ci", only_an_old_python / ".ci")
    for name in ("Makefile", "pyproject.toml", "requirements.lock"):
        shutil.copy(PROJECT / name, only_an_old_python)
    options = {"cwd": only_an_old_python, "env": {"PATH": str(only_an_old_python)}, "capture_output": True}
    done = subprocess.run([shutil.which("make"), "demo"], text=True, **options)
    needs, install, from_make = done.stderr.splitlines()
    assert (done.stdout, needs[:21], install[:11], from_make[:5]) == (
        "",
        "zbc-apps needs Python",
        "Install one",
        "make:",
    )
