# shellcheck shell=sh disable=SC2154
# The resident shell. The host sends it this file, then calls its functions, one line at a time.
# Names start with _ because a command may run in a fork of this shell.
#
# A command's output goes through a pipe, whose reading end is descriptor 5. Its files are:
#   JOB      claims the id, and names the resident and the command's process group
#   JOB.out  the output, less the JOB.cut bytes that were dropped from its middle
#   JOB.end  the exit status, and JOB.late if time ran out
#   JOB.env  the exported variables and the working directory that it ended with

export PAGER=cat GIT_PAGER=cat TERM=dumb
_setsid=setsid
# shellcheck disable=SC3044 # bash lists them without starting a program
_inherited=$(compgen -e || env | sed -n 's/^\([A-Za-z_][A-Za-z0-9_]*\)=.*/\1/p')
trap : PIPE

# _script SIZE WORKDIR SOURCE ARGUMENT...: run trusted shell on the next SIZE bytes of the stream.
_script() {
    if [ "$1" = 0 ]; then
        _evaluate "$@" </dev/null
    else
        # Input that was left unread would be taken for requests.
        { head -c "$1" || kill -9 "$$"; } | {
            _evaluate "$@"
            _result=$?
            cat >/dev/null
            exit "$_result"
        }
    fi
    _result=$?
}

_evaluate() (
    exec 2>&1 5<&- 8<&-
    { [ -d "$2" ] || mkdir -p "$2"; } && cd "$2" || exit
    _source=$3
    shift 3
    eval "$_source"
)

# End every process but the box's first, this shell and the one that holds its stream.
_quiesce() {
    kill -STOP -1
    for _process in /proc/[0-9]*; do
        case ${_process#/proc/} in
        1 | "$$" | "$PPID") ;;
        *) kill -9 "${_process#/proc/}" ;;
        esac
    done
    kill -CONT -1
    _result=0
}

_forget() {
    for _file in "$_state"/*; do
        case $_file in
        *.env | *.session) ;;
        *) [ ! -e "$_file" ] || rm -f "$_file" ;;
        esac
    done
    _command='' _result=0
}

# _claim ID SESSION WORKDIR SECONDS KEEP COMMAND: succeed if the command is ours to run. If it has
# been started before, wait for its result and fail.
_claim() {
    _job=$_state/$1 _session=$_state/$2.session _workdir=$3 _seconds=$4 _keep=$5 _command=$6
    _mark=$_escape$1$_escape
    [ -d "$_state" ] || mkdir -p "$_state"
    set -C
    if { echo "$$" || :; } >"$_job" || [ ! -e "$_job" ]; then
        set +C
        return 0
    fi
    set +C
    [ -s "$_job.end" ] || _await
    read -r _status <"$_job.end" || _status=137
    _report "$_job.out"
    return 1
}

# The resident that began the command may still be attending to it, or be stopped, or be dead.
_await() {
    _set_alarm
    while [ ! -s "$_job.end" ] && { read -r _resident && read -r _group || :; } <"$_job"; do
        if [ "$_seconds" = 0.000 ] || [ "$_resident" = "$$" ] || ! kill -0 "$_resident"; then
            kill -0 "$_group" && [ ! -e "$_job.late" ] || break
        fi
        sleep 0.05
    done
    kill -9 "$_alarm" "-$_alarm"
}

# Run the claimed command in a new shell. It stays in the foreground, where SIGINT is not ignored.
_run_portably() {
    exec 5<<END
END
    exec 7>"$_job.out"
    _start_pump
    _set_alarm
    (
        exec </dev/null >&6 2>&6 6>&- 7>&-
        exec setsid sh -c "$_fresh" sh "$_job" "$_session" "$_workdir" "$_inherited" "$_command" \
            "$_functions"
    )
    _status=$?
    kill -9 "$_alarm" "-$_alarm"
    _finish
}

_set_alarm() {
    # shellcheck disable=SC2016
    $_setsid sh -c 'until sleep "$1"; [ $? -le 128 ]; do :; done
        { read -r _; read -r group; } <"$2"
        true >"$2.late"; kill -9 "-${3:-$group}"' sh "$_seconds" "$_job" "$_child" \
        </dev/null >/dev/null 5<&- 6>&- 7>&- &
    _alarm=$!
}

# Output is reached through descriptor 7, because the command may empty /tmp.
_start_pump() {
    exec 6<>/proc/self/fd/5
    _pump <&5 >/dev/null 5<&- 6>&- &
    _pumping=$!
    exec 5<&-
}

# Copy output, a megabyte at a time, up to the mark. What background processes write after it is
# read and dropped, so that they neither block nor die.
_pump() {
    _cut=0 _size=-1
    while dd bs=16384 count=64 >>/proc/self/fd/7; do
        if [ -e "$_job.end" ]; then
            if grep -qF "$_mark" /proc/self/fd/7; then exec cat 7>&-; fi
        fi
        _before=$_size _size=$(wc -c </proc/self/fd/7)
        [ "$_size" -gt "$_before" ] || return
        if [ "$_size" -gt $((3 * _keep + 1048576)) ] && [ ! -e "$_job.end" ]; then
            { head -c "$_keep" /proc/self/fd/7 && tail -c "$_keep" /proc/self/fd/7; } >"$_job.kept"
            cat "$_job.kept" >/proc/self/fd/7
            _cut=$((_cut + _size - 2 * _keep)) _size=$((2 * _keep))
            echo "$_cut" >"$_job.cut"
        fi
    done
}

# The pipe may stay open for ever, so the end of the command's output is told by a mark.
_finish() {
    [ -d "$_state" ] || mkdir -p "$_state"
    true >"$_job.end"
    printf '\n%s' "$_mark" >&6
    exec 6>&-
    while grep -qF "$_mark" /proc/self/fd/7; [ $? = 1 ] && kill -0 "$_pumping"; do
        sleep 0.005
    done
    echo "$_status" >>"$_job.end"
    _report /proc/self/fd/7
    exec 7>&-
}

_report() {
    cat "$1"
    _late=0
    [ ! -e "$_job.late" ] || _late=1
    read -r _cut <"$_job.cut" || _cut=0
    _result="$_status $_late $_cut"
}
