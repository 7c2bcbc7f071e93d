# shellcheck shell=sh
# Sets every interface of a pod but loopback down, with whichever tool the image has.
# 0x8914 is SIOCSIFFLAGS.
for path in /sys/class/net/*/flags; do
    name=${path%/flags}
    name=${name##*/}
    [ "$name" != lo ] || continue
    ip link set "$name" down 2>/dev/null ||
        perl -e 'socket(S, 2, 2, 0); exit !ioctl(S, 0x8914, $r = pack("a40", @ARGV))' "$name" ||
        python3 -c 'import fcntl, socket, sys
fcntl.ioctl(socket.socket(), 0x8914, sys.argv[1].encode().ljust(40, bytes(1)))' "$name"
    read -r flags <"$path" && [ $((flags & 1)) = 0 ] || exit 1
done
