#!/usr/bin/env bash
# Builds the images, and installs, breaks, upgrades and uninstalls the chart on a real cluster.
# Starts the development Docker engine and cluster unless they are up, and leaves them up.
set -euo pipefail
cd "$(dirname "$0")/.."

docker_host=$(scripts/devdocker.sh up)
eval "$docker_host"
scripts/devcluster.sh up

version=$(docker run --rm local/base:1 python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')
BASE=local/base:1 PYTHON_VERSION=$version images/build.sh local/rollout test
scripts/devcluster.sh load-image local/rollout/service:test local/rollout/sandbox:test

# The Hub is out of reach on the cluster's network, so the model's folder is made first.
TEST_MODEL=$(mktemp -d /var/tmp/rollout-model-XXXX)
trap 'rm -r "$TEST_MODEL"' EXIT
chmod 755 "$TEST_MODEL"
.venv/bin/python -c 'import pathlib, sys, tests.support.models as m; m.make_model(pathlib.Path(sys.argv[1]))' \
    "$TEST_MODEL"
TEST_MODEL=$TEST_MODEL scripts/devcluster.sh run .venv/bin/pytest -q -x --durations 5 \
    tests/cluster/release.py "$@"
