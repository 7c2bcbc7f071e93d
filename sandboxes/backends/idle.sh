# shellcheck shell=sh
# idle.sh WORKDIR SECONDS [COMMAND...]: a container's first process. Waiting in a shell reaps orphans.
# It first runs any command, and says on stderr when that has ended.
trap : INT
{
    [ -s /etc/hosts ] || printf '127.0.0.1 localhost sandbox\n::1 localhost\n' >/etc/hosts
    [ -d "$1" ] || mkdir -p "$1"
} 2>/dev/null
seconds=$2
shift 2
if [ $# != 0 ]; then
    "$@"
    echo >&2
fi
while sleep "$seconds"; [ $? -gt 128 ]; do :; done
