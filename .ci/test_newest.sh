#!/usr/bin/env bash
# Runs the consensus and ledger tests on Python 3.14, which uses the other LevelDB binding.
# It takes python3.14 from the path, or else from conda-forge.
set -euo pipefail
home=build/newest

if ! python=$(.ci/find_python.sh python3.14 "$PWD/$home/python/bin/python" 2> /dev/null); then
    if ! micromamba create --yes --quiet --prefix "$PWD/$home/python" --override-channels -c conda-forge python=3.14; then
        echo "Skipped the tests on Python 3.14: it is not on the path, and micromamba could not install it."
        exit 0
    fi
    python=$PWD/$home/python/bin/python
fi
"$python" -m venv "$home/venv"
"$home/venv/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: --constraint requirements.lock \
    --editable '.[server]' hypothesis pytest pytest-xdist
OTHER_PYTHON=$PWD/.venv/bin/python "$home/venv/bin/pytest" --numprocesses auto \
    tests/{consensus,games,host,ledger,wire} tests/interop/test_vectors.py --ignore tests/games/plugins
