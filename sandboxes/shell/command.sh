# shellcheck shell=sh disable=SC2154
# What a command's own shell does before and after it.

_enter() {
    if read -r _carried <"$_session" && [ -s "${_session%/*}/$_carried.env" ]; then
        # shellcheck disable=SC2086
        unset $_inherited
        # shellcheck disable=SC1090
        . "${_session%/*}/$_carried.env"
        cd "$_folder" || cd "$_workdir" || cd /
        unset _folder
    else
        cd "$_workdir" || cd /
    fi
    trap '{ _leave; $_at_exit; } 2>/dev/null' EXIT
} 2>/dev/null

# Called after the command too, which may have replaced the trap. Returns the command's status.
_leave() {
    set -- $?
    set +aeuxC
    if [ -z "$_left" ]; then
        _left=1
        export _folder="$PWD"
        # Only in this mode does bash print lines that, in a function, set globals.
        [ -z "$BASH" ] || POSIXLY_CORRECT=1
        export -p >"$_job.env" && echo "${_job##*/}" 1<>"$_session"
        unset POSIXLY_CORRECT _folder
    fi
    return "$1"
}
