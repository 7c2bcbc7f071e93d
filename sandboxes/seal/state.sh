# shellcheck shell=sh
# Prints the NUL-terminated path of each file in the given git stores, then the lines of their refs.
# Objects are named for their content, so this identifies all the history that the stores hold.
exec 2>/dev/null
find -H "$@" ! -type d -print0
find "$@" -type f ! -path '*/logs/*' \( -name HEAD -o -name packed-refs -o -path '*/refs/*' \) \
    -exec grep '' /dev/null {} +
