"""The host's end of a resident shell. Nothing that a box sends is trusted.

A request is one line of shell. Its reply is any bytes, then a new random nonce and a line of
numbers, so output cannot be mistaken for framing.
"""

import asyncio
import re
import secrets
import shlex
from pathlib import Path

from sandboxes.backends import Stream

STATE = "/tmp/.shell"
ESCAPE = "\x1e"
MAX_TRAILER = 128

_COMMAND = '_enter; eval "$_command"; { _leave; } 2>/dev/null'
_ARGUMENTS = '"$_job" "$_session" "$_workdir" "$_inherited" "$_command" "$_functions"'
_FORK = "exec 6>/proc/self/fd/5; ({}) </dev/null >&6 2>&6 5<&- 6>&- 8>&- & _attend"
_IN_FORK = _FORK.format(_COMMAND.replace("_enter", "_enter_fork"))
_IN_NEW_BASH = _FORK.format(f'exec bash -c "$_fresh" bash {_ARGUMENTS}')


class BrokenStream(Exception):
    """The stream ended, stalled, or carried something that is not a reply."""


class Oversize(Exception):
    """A reply is longer than its caller allows."""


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
    return "; ".join(steps).encode()


PREAMBLE = _preamble()


class Shell:
    """One stream, which carries one call at a time."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        stream.write(PREAMBLE)

    async def call(
        self, line: str, stdin: bytes, *, timeout: float, limit: int
    ) -> tuple[list[int], bytes]:
        """Run a line. Returns the numbers in its `_result`, and what it printed."""
        nonce = secrets.token_hex(12)
        request = f"_nonce={nonce}; {line}; ${{_nonce:+echo}} ${{_nonce:+$_nonce $_result}}\n"
        try:
            async with asyncio.timeout(timeout):
                self._stream.write(request.encode(errors="replace") + stdin)
                reply = await self._reply(nonce.encode(), limit)
        except (OSError, EOFError, ValueError) as error:
            raise BrokenStream(str(error) or type(error).__name__) from error
        return reply

    async def _reply(self, nonce: bytes, limit: int) -> tuple[list[int], bytes]:
        received = bytearray()
        while len(received) <= limit + MAX_TRAILER:
            if not (chunk := await self._stream.reader.read(1 << 20)):
                raise EOFError("the stream ended")
            received += chunk
            if chunk.endswith(b"\n") and (end := received.rfind(nonce, -MAX_TRAILER)) >= 0:
                numbers = [int(word) for word in received[end + len(nonce) :].split()]
                del received[end:]
                return numbers, bytes(received)
        raise Oversize(f"the sandbox sent more than {limit:,} bytes")

    def close(self) -> None:
        self._stream.close()
