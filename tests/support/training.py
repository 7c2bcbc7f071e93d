"""Tasks that a script can tell apart, and a way to hold their replies back."""

import asyncio
import re

from tests.support.engine import bash


def tasks(count, start=0, **fields):
    numbers = range(start, start + count)
    return [{"id": number, "prompt": f"Task {number}.", **fields} for number in numbers]


def number_of(asked):
    return int(re.search(r"Task (\d+)\.", asked.text)[1])


def task_ids(*batches):
    return [int(group[0].task_id) for batch in batches for group in batch.groups]


def versions_of(batch):
    return {span.version for e in batch.episodes for s in e.segments for span in s.spans}


class Slow:
    """A script under which the tasks in `held` go on calling tools until they are let go."""

    def __init__(self, *held):
        self.held, self.begun = set(held), set()

    async def __call__(self, asked):
        number = number_of(asked)
        if number not in self.held:
            return "Done."
        if asked.turn:
            self.begun.add(number)
            await asyncio.sleep(0.02)
        return bash("true")
