"""runtime.py NAME SECONDS: run the code on standard input in a Python that stays.

This file runs inside boxes, on Python 3.6 or later. Each call is a client, which starts the
lasting process if there is none, lends it its own output, and interrupts it when time is up.
"""

import os
import select
import signal
import socket
import struct
import sys

RAISED, INTERRUPTED, LOST = 1, 124, 125
GRACE_SECONDS = 3
NUMBER = struct.Struct("i")


def call(address: str, seconds: float) -> int:
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(address):
        start(address)
        connection.connect(address)
    (runtime,) = NUMBER.unpack(connection.recv(NUMBER.size))
    connection.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, NUMBER.pack(1))])
    connection.sendall(sys.stdin.buffer.read())
    connection.shutdown(socket.SHUT_WR)
    if select.select([connection], [], [], seconds)[0]:
        return (connection.recv(1) or [LOST])[0]
    os.killpg(runtime, signal.SIGINT)
    if select.select([connection], [], [], GRACE_SECONDS)[0]:
        return INTERRUPTED if connection.recv(1) else LOST
    os.killpg(runtime, signal.SIGKILL)
    return LOST


def start(address: str) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen()
    if os.fork():
        listener.close()
        return
    try:
        os.setsid()
        serve(listener)
    finally:
        os._exit(0)


def serve(listener: socket.socket) -> None:
    # A module of its own, so that what a cell defines can be pickled.
    module = sys.modules["__main__"] = type(sys)("__main__")
    sys.path[0], sys.argv = "", [""]
    nothing, runtime, number = os.open(os.devnull, os.O_RDWR), os.getpid(), 0
    while os.getpid() == runtime:  # a cell's forks end with the cell
        for descriptor in (0, 1, 2):
            os.dup2(nothing, descriptor)
        connection, _ = listener.accept()
        with connection:
            connection.sendall(NUMBER.pack(runtime))
            (output,) = NUMBER.unpack(connection.recvmsg(1, socket.CMSG_LEN(NUMBER.size))[1][0][2])
            for descriptor in (1, 2):
                os.dup2(output, descriptor)
            os.close(output)
            with connection.makefile(encoding="utf-8", newline="") as source:
                code = source.read()
            number += 1
            status = execute(code, f"<cell {number}>", module)
            if os.getpid() == runtime:
                connection.sendall(bytes([status]))


def execute(code: str, name: str, module: object) -> int:
    """Run a cell, and print its last expression as the prompt would."""
    import ast
    import linecache
    import traceback

    linecache.cache[name] = (len(code), None, code.splitlines(True), name)
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        tree = compile(code, name, "exec", ast.PyCF_ONLY_AST)
        assert isinstance(tree, ast.Module)
        last = [tree.body.pop()] if tree.body and isinstance(tree.body[-1], ast.Expr) else []
        exec(compile(tree, name, "exec"), vars(module))
        exec(compile(ast.Interactive(last), name, "single"), vars(module))
    except SystemExit as error:
        if isinstance(error.code, str):
            print(error.code, file=sys.stderr)
        return RAISED if error.code else 0
    except BaseException as error:
        traceback.print_exception(type(error), error, getattr(error.__traceback__, "tb_next", None))
        return RAISED
    finally:
        signal.signal(signal.SIGINT, lambda *_: None)
    return 0


if __name__ == "__main__":
    client = sys.modules["__main__"]  # `serve` replaces the module, which must not be collected
    sys.exit(call("\0" + sys.argv[1], float(sys.argv[2])))
