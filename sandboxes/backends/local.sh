# shellcheck shell=bash
# local.sh PROCESSES KILOBYTES SHELL...: the first process of a bubblewrap box. Starts a shell on
# each pair of FIFOs named on its input.
echo 'root:x:0:0:root:/root:/bin/sh' >/etc/passwd
echo 'root:x:0:' >/etc/group
echo '127.0.0.1 localhost sandbox' >/etc/hosts
echo ready
exec >/dev/null 2>&1
ulimit -u "$1"
ulimit -d "$2"
ulimit -c 0
shift 2
# Without job control, what is started in the background ignores SIGINT.
set -m
trap : INT
while read -r stream; do
    "$@" <"/run/streams/$stream.in" >"/run/streams/$stream.out" &
done
