# shellcheck shell=sh
# The first process of a bubblewrap box: starts a shell on each pair of FIFOs named on its input.
echo 'root:x:0:0:root:/root:/bin/sh' >/etc/passwd
echo 'root:x:0:' >/etc/group
echo '127.0.0.1 localhost sandbox' >/etc/hosts
echo ready
exec >/dev/null 2>&1
while read -r stream; do
    sh <"/run/streams/$stream.in" >"/run/streams/$stream.out" &
done
