# shellcheck shell=bash disable=SC2154,SC2034,SC2094
# The quick way, where the image has bash: a command is a fork of the resident, and if it ends
# soon with a little text, no program is started for it. It says so on descriptor 8.

set -m # gives each fork a process group, and leaves SIGINT alone
_setsid=''
exec 5< <(:) 8<> <(:)

_become_fork() {
    set +m
    trap - PIPE
    _background=$! _at_exit=_ring
}

# Say that the command has ended, and name the background process that it started, if any.
_ring() {
    if [[ $! == "$_background" ]]; then echo; else echo "$!"; fi >"/proc/$$/fd/8"
}

_attend() {
    _child=$!
    exec 6>&- 7>"$_job.out"
    echo "$_child" >>"$_job"
    if _ends_soon; then
        wait "$_child"
        _status=$?
        [[ ! $_rung ]] && _report_whole && return
        _start_pump
    else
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

# Wait a third of a second, out of the command's time, unless it prints much. If it is blocked, what
# it has printed is taken, since that may have filled the pipe. The pauses are long, or on a busy
# machine this would slow the very commands that it waits for.
_ends_soon() {
    local pause state left=$((10#${_seconds/./}))
    _rung=''
    for pause in 010 030 100 200; do
        ((left > 10#$pause)) || break
        read -r -t "0.$pause" -u 8 _rung && return
        if ! read -r _ _ state _ <"/proc/$_child/stat"; then # it rang just now, or never will
            if read -r -t 0 -u 8; then read -r -u 8 _rung; fi
            return 0
        fi
        printf -v _seconds %d.%03d $(((left -= 10#$pause) / 1000)) $((left % 1000))
        if [[ $state != R ]] && read -r -t 0 -u 5; then
            _take_waiting
            if LC_ALL=C read -r -N 32768 _ </proc/self/fd/7; then break; fi
        fi
    done
    return 1
}

# Answer, if the pipe ends with what it now holds. If not, keep what has been read.
_report_whole() {
    local LC_ALL=C text
    _take_short || { read -r -t 0 -u 5 && _take_waiting && _take_short; } || return
    if IFS= read -r -d '' text </proc/self/fd/7; then # a variable cannot hold this NUL
        cat /proc/self/fd/7
        text=''
    fi
    printf '%s%s %s 0 0\n' "$text" "$_nonce" "$_status"
    _nonce='' _child=''
    exec 7>&-
    echo "$_status" >"$_job.end" || :
}

# bash reads a pipe a byte at a time, so beyond this much a program is quicker. Succeeds at the end.
_take_short() {
    IFS= read -r -d '' -n 512 -t 1 -u 5 text
    set -- $?
    printf %s "$text" >&7
    if (($1 == 0 && ${#text} < 512)); then printf '\0' >&7; fi
    (($1 == 1))
}

_take_waiting() {
    dd bs=65536 count=1 <&5 >&7
}
