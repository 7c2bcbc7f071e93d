# shellcheck shell=sh
# Finds all that holds git history. The arguments start a `find` expression.
# Prints records of three NUL-terminated fields: a kind, a path, and where that path really leads.
# shellcheck disable=SC2016
describe='
say() { printf "%s\0%s\0%s\0" "$@"; }
for path; do
    folder=${path%/*}
    case $path in
    */.git)
        target=$path
        [ ! -f "$path" ] || read -r _ target <"$path"
        real=$(cd "$folder/" && cd -P "$target" && pwd) && say checkout "${folder:-/}" "$real" ;;
    */objects)
        real=$(cd -P "$path" && pwd) || continue
        if [ -e "$folder/HEAD" ] && [ -d "$folder/refs" ]; then
            say store "$folder" "$real"
        else
            for idx in "$path"/pack/pack-*.idx "$path"/[0-9a-f][0-9a-f]/??????????????????????????????????????; do
                [ -f "$idx" ] && [ -d "$path/pack" ] && say stray "$path" "$real" && break
            done
        fi ;;
    *)
        [ -f "$path" ] && case $(head -c 15 "$path") in "# v"?" git bundle") say stray "$path" "$path" ;; esac ;;
    esac
done'
printf 'workdir\0%s\0%s\0' "$PWD" "$(pwd -P)"
find / "$@" \( -name .git -o -name objects -o -name '*.bundle' \) \
    -exec sh -c "$describe" sh {} + 2>/dev/null
echo end
