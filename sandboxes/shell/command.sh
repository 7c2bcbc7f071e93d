# shellcheck shell=sh disable=SC2154
# What a command's own shell does before and after it.

_enter() {
    if _restore "$_session"; then
        cd "$_folder" || cd "$_workdir" || cd /
    else
        _restore "${_job%/*}/setup.session"
        cd "$_workdir" || cd /
    fi
    unset _folder
    trap '{ _leave; $_at_exit; } 2>/dev/null' EXIT
} 2>/dev/null

# A session's file names the last of its commands to end.
_restore() {
    read -r _carried <"$1" && [ -s "${1%/*}/$_carried.env" ] || return
    # shellcheck disable=SC2086
    unset $_inherited
    # shellcheck disable=SC1090
    . "${1%/*}/$_carried.env" || :
}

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
