#!/usr/bin/env bash
# Reruns the comparisons of docs/performance.md, one at a time. Nothing else should be running.
#
#   bench.sh [NAME...]     by default, all of them
set -euo pipefail
cd "$(dirname "$0")/.."

((EUID == 0)) || { echo "Starting Docker and Kubernetes takes root: sudo make bench" >&2; exit 1; }
python=$PWD/.venv/bin/python

on_cluster() (
    trap 'scripts/devcluster.sh down' EXIT
    scripts/devcluster.sh up
    scripts/devcluster.sh load-image "$2"
    scripts/devcluster.sh run "$python" -m "benchmarks.$1" kubernetes
)

measure() {
    local run=("$python" -m "benchmarks.$1")
    case $1 in
    end_to_end)
        "${run[@]}"
        "${run[@]}" --rounds 1 --turns 5 --turns 60 --turns 300 --at-once 1
        "${run[@]}" --rounds 1 --turns 300
        "${run[@]}" --rounds 1 --at-once 128
        "${run[@]}" --rounds 1 --commands real
        "${run[@]}" --rounds 1 --latency 2
        ;;
    sandboxes)
        scripts/devdocker.sh run "${run[@]}" docker
        on_cluster sandboxes local/base:1
        ;;
    seal)
        "${run[@]}" docker
        on_cluster seal local/history:1
        ;;
    console)
        scripts/system-packages.sh chromium
        "${run[@]}"
        ;;
    *) "${run[@]}" ;;
    esac
}

trap 'scripts/devdocker.sh down' EXIT
docker_host=$(scripts/devdocker.sh up)
eval "$docker_host"
(($#)) || set -- end_to_end collector gateway sandboxes seal pull staleness long_episodes scale \
    interfaces loading exports console audit
for name; do
    echo "== $name"
    measure "$name"
done
