# shellcheck shell=sh
# The resident shell. The host sends it these functions, then calls them one at a time.
# A reply is a line "NONCE STATUS SIZE" and that many bytes.

state=/tmp/.shell
shell=$(command -v bash || command -v sh)
export PAGER=cat GIT_PAGER=cat TERM=dumb

# call NONCE SIZE FUNCTION ARGUMENT...: reply with what a function prints, given SIZE bytes of input.
call() {
    nonce=$1 size=$2 scratch=$state/call.$$
    shift 2
    [ -d "$state" ] || mkdir -p "$state"
    : >"$scratch.in"
    if [ "$size" -gt 0 ]; then
        # Some `head`s read ahead, so the host sends nothing else until it has the reply.
        echo "$nonce 0 0"
        head -c "$size" >"$scratch.in"
    fi
    "$@" <"$scratch.in" >"$scratch.out" 2>&1
    status=$?
    size=$(wc -c <"$scratch.out")
    echo "$nonce $status $size"
    head -c "$size" "$scratch.out"
}

# script WORKDIR SOURCE ARGUMENT...: run one of the library's own scripts.
script() (
    mkdir -p "$1" && cd "$1" || exit
    source=$2
    shift 2
    eval "$source"
)

quiesce() {
    kill -9 -1
}

# run ID WORKDIR SECONDS KEEP: run the command on standard input, once per id. Prints
# "STATUS TIMED_OUT SIZE", then the first and last KEEP bytes of its output.
run() {
    job=$state/$1 keep=$4
    if [ ! -e "$job.sh" ]; then
        cat >"$job.sh"
        supervise "$2" "$3" >/dev/null 2>&1 &
        wait $!
    fi
    until [ -s "$job.status" ]; do sleep 0.05; done
    size=$(wc -c <"$job.out")
    echo "$(cat "$job.status") $size"
    head -c "$keep" "$job.out"
    rest=$((size - keep))
    [ "$rest" -le 0 ] || tail -c "$((rest < keep ? rest : keep))" "$job.out"
}

supervise() {
    trap '' HUP
    cd "$1" || cd /
    # shellcheck disable=SC2016
    setsid "$shell" -c '
        __job=$1 __carried=$2; set --
        [ ! -e "$__carried" ] || { . "$__carried"; cd "$PWD"; } 2>/dev/null
        trap "export -p >\"\$__carried\"" EXIT
        eval "$(cat "$__job.sh")"' "$shell" "$job" "$state/carried" </dev/null >>"$job.out" 2>&1 &
    command=$!
    # shellcheck disable=SC2016
    setsid sh -c 'sleep "$1"; : >"$2"; kill -9 "-$3"' sh "$2" "$job.late" "$command" &
    alarm=$!
    wait "$command"
    status=$?
    kill -9 "-$alarm" || kill -9 "$alarm"
    if [ -e "$job.late" ]; then echo "$status 1"; else echo "$status 0"; fi >"$job.status"
}
