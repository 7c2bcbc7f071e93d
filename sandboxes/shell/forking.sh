# shellcheck shell=bash disable=SC2154,SC2034,SC2094
# The quick way, where the image has bash: a command is a fork of the resident, and if it ends at
# once with a little text, no program is started for it. It says so on descriptor 8.

set -m # gives each fork a process group, and leaves SIGINT alone
_setsid=''
exec 5< <(:) 8<> <(:)

_enter_fork() {
    set +m
    trap - PIPE
    _background=$! _at_exit=_ring
    _enter
}

# Say that the command has ended, and name the background process that it started, if any.
_ring() {
    if [[ $! == "$_background" ]]; then echo; else echo "$!"; fi >"/proc/$$/fd/8"
}

_attend() {
    _child=$!
    exec 6>&-
    echo "$_child" >>"$_job"
    if _ends_soon; then
        wait "$_child"
        _status=$?
        if [[ $_rung ]]; then exec 7>"$_job.out"; elif _report_short; then return; fi
        _start_pump
    else
        exec 7>"$_job.out"
        _start_pump
        _set_alarm
        wait "$_child"
        _status=$?
        kill -9 "$_alarm" "-$_alarm"
        if read -r -t 0 -u 8; then read -r -u 8 _; fi
    fi
    _child=''
    _finish
    exec 5< <(:)
}

# Wait a tenth of a second, or less once output is waiting, since it may have filled the pipe.
_ends_soon() {
    local tick waiting=0
    for ((tick = 0; tick < 32 && waiting < 2; tick++)); do
        read -r -t 0.003 -u 8 _rung && return
        read -r -t 0 -u 5 && ((waiting++))
    done
    return 1
}

# Answer with the whole output if it is short and has no NUL. If not, keep what has been read.
_report_short() {
    local LC_ALL=C text status
    IFS= read -r -d '' -n 2048 -t 1 -u 5 text
    status=$?
    if ((status == 1)); then
        printf '%s%s %s 0 0\n' "$text" "$_nonce" "$_status"
        _nonce='' _child=''
        printf %s "$text" >"$_job.out"
        echo "$_status" >"$_job.end"
        return 0
    fi
    exec 7>"$_job.out"
    printf %s "$text" >&7
    if ((status == 0 && ${#text} < 2048)); then printf '\0' >&7; fi
    return 1
}
