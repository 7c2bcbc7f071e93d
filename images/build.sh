#!/usr/bin/env bash
# Builds PREFIX/service:TAG and PREFIX/sandbox:TAG.
#
#   [BASE=IMAGE] [PYTHON_VERSION=3.12] [EXTRAS=ray,mcp] images/build.sh [PREFIX [TAG]]
#
# PYTHON_VERSION is that of the base image: wheels are fetched for it.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=${1:-rollout} tag=${2:-0.1.0} python=${PYTHON:-.venv/bin/python} extras=${EXTRAS:-ray}
wheels=$(mktemp -d)
trap 'rm -r "$wheels"' EXIT

# download FOLDER REQUIREMENT...
download() {
    "$python" -m pip download -q --only-binary :all: --python-version "${PYTHON_VERSION:-3.12}" \
        -c constraints.txt -d "$wheels/$1" "${@:2}"
}

build() {
    docker build -q -f - -t "$prefix/$1:$tag" \
        ${BASE:+--build-arg "BASE=$BASE"} --build-arg INDEX=--no-index \
        --build-arg "EXTRAS=$extras" "$wheels/$1" <"images/$1.Dockerfile"
}

"$python" -m pip wheel -q --no-deps -w "$wheels/service" .
download service "$(echo "$wheels"/service/*.whl)[$extras]" uv
download sandbox pytest
build service
build sandbox
