# shellcheck shell=sh
# Prints the kernel's view of the ways out: "capabilities HEX", and "interface NAME FLAGS" for each.
while read -r name value; do
    [ "$name" != CapBnd: ] || echo "capabilities $value"
done </proc/self/status
while IFS=': ' read -r name counters; do
    case $counters in *'|'*) continue ;; esac
    flags=0x1 # up, unless shown otherwise
    [ ! -r "/sys/class/net/$name/flags" ] || read -r flags <"/sys/class/net/$name/flags"
    echo "interface $name $flags"
done </proc/net/dev
