"""Stops episodes at a chosen turn."""

import asyncio
import threading

from tests.support.service import eventually


class Stall:
    """A script that holds the requests which `when` picks, until it is released."""

    def __init__(self, script, when=lambda asked: asked.turn == 2):
        self.script, self._when = script, when
        self.held, self.released = 0, threading.Event()

    async def __call__(self, asked):
        if self._when(asked) and not self.released.is_set():
            self.held += 1
            while not self.released.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        return self.script(asked)

    def wait_for(self, number, seconds=120):
        eventually(lambda: self.held >= number, seconds)
