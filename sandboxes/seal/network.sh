# shellcheck shell=sh
# Prints the kernel's view of the ways out: "capabilities HEX", and "interface NAME FLAGS" for each.
# Not with `read`: the status changes between its calls, which then start in the middle of a line.
sed -n 's/^CapBnd:[[:space:]]*/capabilities /p' /proc/self/status
while IFS=': ' read -r name counters; do
    case $counters in *'|'*) continue ;; esac
    flags=0x1 # up, unless shown otherwise
    [ ! -r "/sys/class/net/$name/flags" ] || read -r flags <"/sys/class/net/$name/flags"
    echo "interface $name $flags"
done </proc/net/dev
