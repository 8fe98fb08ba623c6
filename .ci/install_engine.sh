#!/bin/sh
# Builds CometBFT into build/bin, unless it is already on the path.
set -eu
package=github.com/cometbft/cometbft/cmd/cometbft@v0.38.25

command -v cometbft > /dev/null && exit 0
if ! command -v go > /dev/null; then
    echo "This needs CometBFT 0.38, or Go to build it, and neither was found." >&2
    echo "Install Go (https://go.dev/dl), or put a release of CometBFT on the PATH (https://github.com/cometbft/cometbft/releases)." >&2
    exit 1
fi
echo "Installing $package; the first time takes a few minutes"
GOBIN=$PWD/build/bin go install "$package"
