"""What is particular to bubblewrap."""

import asyncio
import os
import threading

import psutil
import pytest
import uvloop

from sandboxes.pool import Pool
from sandboxes.spec import Spec


@pytest.mark.parametrize("new_loop", [asyncio.SelectorEventLoop, uvloop.new_event_loop])
def test_a_streams_descriptors_are_closed_exactly_once(new_loop):
    done, stolen = threading.Event(), []

    def open_files():
        while not done.is_set():
            descriptor = os.open(os.devnull, os.O_RDONLY)
            try:
                os.fstat(descriptor)
                os.close(descriptor)
            except OSError as error:
                stolen.append(error)

    async def reattach():
        async with Pool("local") as pool, pool.open(Spec()) as sandbox:
            for _ in range(100):
                sandbox.detach()
                assert (await sandbox.run("echo hi")).text == "hi\n"

    before = psutil.Process().num_fds()
    (other := threading.Thread(target=open_files)).start()
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(reattach())
    finally:
        done.set()
        other.join()
    assert not stolen
    assert psutil.Process().num_fds() < before + 20
