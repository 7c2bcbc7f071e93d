#!/usr/bin/env bash
# Generates the gRPC stubs, or with --check fails if the committed ones are stale.
# The compiler is an old one on purpose: stubs need a runtime at least as new as their compiler.
set -euo pipefail
cd "$(dirname "$0")/.."

out=.
if [[ ${1:-} == --check ]]; then
    out=$(mktemp -d)
    trap 'rm -r "$out"' EXIT
fi
.venv/bin/uv tool run -q --python .venv/bin/python --from grpcio-tools==1.71.0 \
    --with mypy-protobuf==3.6.0 python -m grpc_tools.protoc -Iproto \
    --python_out="$out" --grpc_python_out="$out" \
    --mypy_out=quiet:"$out" --mypy_grpc_out=quiet:"$out" proto/rollout/v1/*.proto
diff -rq -x __init__.py -x __pycache__ "$out/rollout/v1" rollout/v1 ||
    { echo "the stubs are stale: run \`make generate\`" >&2; exit 1; }
