"""The host's end of a resident shell. Nothing that a box sends is trusted.

A request is one line of shell. Its reply is any bytes, then a new random nonce and a line of
numbers, so output cannot be mistaken for framing.
"""

import asyncio
import re
import secrets
import shlex
from pathlib import Path
from typing import IO

from sandboxes.backends import Stream
from sandboxes.errors import SandboxWrecked

STATE = "/tmp/.shell"
ESCAPE = "\x1e"
MAX_TRAILER = 128

_BEFORE = '{ _recall && . "$_carried"; _enter; } 2>/dev/null'
_COMMAND = _BEFORE + '; eval "$_command"; { _leave; } 2>/dev/null'
_ARGUMENTS = '"$_job" "$_session" "$_workdir" "$_inherited" "$_command" "$_functions"'
_FORK = "exec 6>/proc/self/fd/5; ({}) </dev/null >&6 2>&6 5<&- 6>&- 8>&- & _attend"
_IN_FORK = _FORK.format(f"_become_fork; {_COMMAND}")
_IN_NEW_BASH = _FORK.format(f'exec bash -c "$_fresh" bash {_ARGUMENTS}')


class BrokenStream(Exception):
    """The stream ended, stalled, or carried something that is not a reply."""


def quote(word: str) -> str:
    """One shell word, on one line."""
    if "\0" in word:
        raise ValueError("a command, path or argument cannot contain a NUL character")
    return shlex.quote(word).replace("\n", "'\"$_newline\"'")


def _source(name: str) -> str:
    """A file without its comments and indents, because a shell reads a pipe a byte at a time."""
    return re.sub(r"(?m)^ *(#.*\n)*", "", Path(__file__).with_name(name).read_text())


def _preamble() -> bytes:
    take = '_job=$1 _session=$2 _workdir=$3 _inherited=$4 _command=$5; eval "$6"; set --'
    steps = [
        "_newline=$(printf '\\n.'); _newline=${_newline%.}",
        f"_state={STATE} _escape={quote(ESCAPE)} _functions={quote(_source('command.sh'))}",
        "_fresh=" + quote(f'{take}; echo $$ >>"$_job"; {_COMMAND}'),
        f'eval "$_functions"; eval {quote(_source("resident.sh"))}',
        f'if [ "$BASH" ]; then eval {quote(_source("forking.sh"))}',
        f"_in_fork={quote(_IN_FORK)} _in_new_shell={quote(_IN_NEW_BASH)}",
        "else _in_fork=_run_portably _in_new_shell=_run_portably; fi\n",
    ]
    line = "; ".join(steps).encode()
    # Given its length, bash takes it in one read. Any other shell reads it as its next line.
    return b'[ "$BASH" ] && read -r -N %d _line && eval "$_line"\n%b' % (len(line), line)


PREAMBLE = _preamble()


class Shell:
    """One stream, which carries one call at a time."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        stream.write(PREAMBLE)

    async def call(
        self, line: str, stdin: bytes, output: IO[bytes], *, timeout: float, limit: int
    ) -> list[int]:
        """Run a line, copy what it prints to `output`, and return the numbers in its `_result`."""
        nonce = secrets.token_hex(12)
        # A function that has already answered clears the nonce.
        request = f'_nonce={nonce}; {line}; [ -z "$_nonce" ] || echo "$_nonce $_result"\n'
        try:
            async with asyncio.timeout(timeout):
                self._stream.write(request.encode(errors="replace") + stdin)
                return await self._reply(nonce.encode(), output, limit)
        except (TimeoutError, ConnectionError, EOFError, ValueError) as error:
            raise BrokenStream(str(error) or "no answer in time") from error

    async def _reply(self, nonce: bytes, output: IO[bytes], limit: int) -> list[int]:
        held = b""  # the last bytes, which may be the start of the trailer
        while output.tell() <= limit:
            if not (chunk := await self._stream.reader.read(1 << 20)):
                raise EOFError("the stream ended")
            held += chunk
            if held.endswith(b"\n") and (end := held.rfind(nonce, -MAX_TRAILER)) >= 0:
                output.write(held[:end])
                return [int(word) for word in held[end + len(nonce) :].split()]
            output.write(held[:-MAX_TRAILER])
            held = held[-MAX_TRAILER:]
        raise SandboxWrecked(f"the sandbox sent more than {limit:,} bytes")

    def close(self) -> None:
        self._stream.close()
