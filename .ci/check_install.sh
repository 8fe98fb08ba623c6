#!/usr/bin/env bash
# Installs the committed tree from a wheel and from git, each into an empty environment, and runs it
# outside the checkout.
set -euo pipefail
project=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$project/.venv/bin/hatchling" build --target wheel --directory "$scratch" > /dev/null
cd "$scratch"
for source in "$scratch"/*.whl "git+file://$project"; do
    "$project/.venv/bin/python" -m venv --clear env
    env/bin/pip install --quiet --disable-pip-version-check "$source"
    env/bin/zbc-apps generate chain.jsonl --blocks 20 --bets 5 --seed 1
    env/bin/zbc-apps replay chain.jsonl
    env/bin/zbc-apps vectors run
done
