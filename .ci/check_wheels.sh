#!/usr/bin/env bash
# Fails unless every dependency resolves to a wheel on each supported platform and Python.
set -euo pipefail

resolve() {
    echo "wheels for Python $2 on $1"
    .venv/bin/uv pip compile --quiet --system-certs --python .venv/bin/python --only-binary :all: --all-extras \
        --python-platform "$1" --python-version "$2" --constraint requirements.lock pyproject.toml > /dev/null
}

resolve x86_64-manylinux_2_28 3.11
for version in 3.12 3.13 3.14; do
    for platform in x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-apple-darwin; do
        resolve "$platform" "$version"
    done
done
