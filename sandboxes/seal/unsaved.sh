# shellcheck shell=sh
# Prints "mount" for each mount that can hold a task's files, and "process" for each live process.
while read -r _ path _; do
    case $path in
    / | /proc | /proc/* | /sys | /sys/* | /dev | /dev/* | /etc/hosts | /etc/hostname | /etc/resolv.conf) ;;
    *) echo mount ;;
    esac
done </proc/mounts
for stat in /proc/[0-9]*/stat; do
    read -r _ _ state _ <"$stat" && [ "$state" != Z ] && echo process
done 2>/dev/null
