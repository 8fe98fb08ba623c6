#!/bin/sh
# Prints an interpreter for which every dependency has a wheel: the one named, or else the first that is found.
is_supported='
import ensurepip, platform, sys, sysconfig
oldest = (3, 11) if (sys.platform, platform.machine()) == ("linux", "x86_64") else (3, 12)
usual_build = platform.python_implementation() == "CPython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
sys.exit(not (usual_build and oldest <= sys.version_info[:2] <= (3, 14)))'

[ $# -gt 0 ] || set -- python3 python3.14 python3.13 python3.12 python3.11 python
for candidate in "$@"; do
    if "$candidate" -c "$is_supported" > /dev/null 2>&1; then
        command -v "$candidate"
        exit 0
    fi
done
echo "zbc-apps needs Python 3.12 to 3.14 (or 3.11 on Linux x86-64) with its venv module, and none was found." >&2
echo "Install one (apt install python3-venv, brew install python@3.13), or name it: make PYTHON=/path/to/python" >&2
exit 1
