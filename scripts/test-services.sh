#!/usr/bin/env bash
# Runs the suites that need real services, starting each service for its suite and stopping it after.
#
#   test-services.sh [docker] [kubernetes] [vllm] [chart]     by default, all four
set -euo pipefail
cd "$(dirname "$0")/.."

((EUID == 0)) || { echo "Starting Docker and Kubernetes takes root: sudo make test-all" >&2; exit 1; }
pytest=(.venv/bin/pytest -q --durations 5)

suite_docker() {
    scripts/system-packages.sh chromium
    "${pytest[@]}" -n 3 -m "(docker or slow) and not (vllm or kubernetes)"
}

suite_vllm() (
    log=$(mktemp)
    export PORT=8411 TEST_VLLM_URL=http://127.0.0.1:8411
    scripts/devvllm.sh >"$log" 2>&1 &
    server=$!
    trap 'kill $server; wait $server || true; rm "$log"' EXIT
    until curl -sf "$TEST_VLLM_URL/health"; do
        kill -0 $server || { cat "$log"; exit 1; }
        sleep 1
    done
    "${pytest[@]}" -m "vllm and not kubernetes"
)

suite_kubernetes() (
    trap 'scripts/devcluster.sh down' EXIT
    scripts/devcluster.sh up
    scripts/devcluster.sh load-image local/base:1 local/busybox:1
    scripts/devcluster.sh run "${pytest[@]}" -n 3 -m kubernetes
)

suite_chart() (
    trap 'scripts/devcluster.sh down' EXIT
    scripts/test-cluster.sh
)

# Each of the two uses about one core.
suite_vllm_and_chart() {
    local failed=0
    suite_vllm &
    local vllm=$!
    suite_chart &
    wait $! || failed=1
    wait $vllm && return $failed
}

trap 'scripts/devdocker.sh down' EXIT
docker_host=$(scripts/devdocker.sh up)
eval "$docker_host"
(($#)) || set -- docker kubernetes vllm_and_chart
for suite; do "suite_$suite"; done
