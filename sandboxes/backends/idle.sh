# shellcheck shell=sh
# idle.sh WORKDIR SECONDS: a container's first process. Waiting in a shell reaps orphans.
trap : INT
{
    [ -s /etc/hosts ] || printf '127.0.0.1 localhost sandbox\n::1 localhost\n' >/etc/hosts
    [ -d "$1" ] || mkdir -p "$1"
} 2>/dev/null
while sleep "$2"; [ $? -gt 128 ]; do :; done
