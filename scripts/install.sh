#!/usr/bin/env bash
# Makes .venv, with the project, its extras and the development tools at their pinned versions.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    { echo "Python 3.11 or newer is needed; name one with PYTHON=..." >&2; exit 1; }
if [[ ! -x .venv/bin/uv ]]; then
    "$python" -m venv .venv
    .venv/bin/pip install -q uv
fi
# uv does not read pip's settings, so pass on any folder of local wheels.
.venv/bin/uv pip install -q -p .venv/bin/python --compile-bytecode -c constraints.txt \
    ${PIP_FIND_LINKS:+--find-links "$PIP_FIND_LINKS"} -e . -r pyproject.toml --all-extras --group dev
