# shellcheck shell=sh
# Prints "MODE|SIZE|MTIME|CTIME INODE|PATH//" for each file that `find ARGUMENT...` selects.
# No path holds "//", so that ends a record whatever the path's characters.
if ! find -H "$@" -printf '%M|%s|%Ts|%C@ %i|%p//\n' && ! find / -maxdepth 0 -printf ''; then
    find -H "$@" -exec stat -c '%A|%s|%Y|%z %i|%n//' {} + # busybox has no -printf
fi 2>/dev/null
