#!/usr/bin/env bash
# Installs the Debian packages that the demo and tests need, and any that are named as arguments.
# Without root, it prints the command to run.
set -euo pipefail

if ! command -v dpkg-query >/dev/null; then
    command -v bwrap >/dev/null || docker info >/dev/null 2>&1 ||
        { echo "Sandboxes need Docker here: install it and start it." >&2; exit 1; }
    exit
fi

wanted=(bubblewrap git python3-pytest "$@")
"${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null || wanted+=(python3-venv)
missing=()
for package in "${wanted[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
        missing+=("$package")
done
((${#missing[@]})) || exit 0

if ((EUID != 0)); then
    echo "Run this, then try again: sudo sh -c 'apt-get update && apt-get install -y ${missing[*]}'" >&2
    exit 1
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
