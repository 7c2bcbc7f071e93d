# shellcheck shell=sh disable=SC2154
# What a command's own shell does before and after it. Between `_recall` and `_enter` it sources
# $_carried, which it must do outside any function: there, bash's `declare` would make locals.

# A session's file names the last of its commands to end. A new session follows the set-up's.
_recall() {
    _first=''
    _find_state "$_session" || { _first=1 && _find_state "${_job%/*}/setup.session"; } || return
    # shellcheck disable=SC2086
    unset $_inherited
}

_find_state() {
    read -r _carried <"$1" && _carried=${1%/*}/$_carried.env && [ -s "$_carried" ]
}

_enter() {
    { [ -z "$_first" ] && cd "$_folder"; } || cd "$_workdir" || cd /
    unset _folder
    trap '{ _leave; $_at_exit; } 2>/dev/null' EXIT
}

# Called after the command too, which may have replaced the trap. Returns the command's status.
_leave() {
    set -- $?
    set +aeuxC
    if [ -z "$_left" ]; then
        _left=1
        export _folder="$PWD"
        export -p >"$_job.env" && echo "${_job##*/}" 1<>"$_session"
        unset _folder
    fi
    return "$1"
}
