"""Streams tasks to the service. A bad one ends the stream early, and nothing is submitted."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec

from rollout.client.connection import Connection
from rollout.records.errors import InvalidInput
from rollout.records.options.reading import ReadOptions, SkipOptions
from rollout.records.task import MAX_TASK_BYTES, Task
from rollout.records.validation import validate
from rollout.tasks import TaskSource, read_tasks
from rollout.v1.runs_pb2 import Run, SubmitRequest
from rollout.v1.runs_pb2_grpc import RunsStub

log = logging.getLogger(__name__)

CLIENTS_OWN = ReadOptions.model_fields.keys() - SkipOptions.model_fields.keys()
MESSAGE_BYTES = 1 << 20
MESSAGE_TASKS = 2000


def submit(
    connection: Connection,
    tasks: TaskSource,
    name: str,
    limit: int | None,
    options: Mapping[str, Any],
) -> Run:
    given = {key: options[key] for key in options.keys() & ReadOptions.model_fields.keys()}
    reading = validate(ReadOptions, given, "options")
    options = {key: options[key] for key in options.keys() - CLIENTS_OWN}
    first = SubmitRequest(name=name, options_json=msgspec.json.encode(options).decode())
    failures: list[Exception] = []
    sent = 0

    def requests() -> Iterator[SubmitRequest]:  # gRPC runs this on a thread of its own
        nonlocal sent
        try:
            yield first
            for chunk in _chunks(islice(read_tasks(tasks, reading), limit)):
                sent += len(chunk.tasks_json)
                yield chunk
        except Exception as error:
            failures.append(error)

    try:
        stub = RunsStub(connection.channel)
        run = connection.call(lambda: stub.Submit(requests()), repeatable=False)
    finally:
        if failures:
            raise failures[0] from None
    if sent > run.tasks:
        log.warning("Tasks skipped because the service cannot grade them: %d", sent - run.tasks)
    return run


def _chunks(tasks: Iterable[Task]) -> Iterator[SubmitRequest]:
    chunk: list[str] = []
    size = 0
    for task in tasks:
        chunk.append(text := task.to_json())
        if (length := len(text.encode())) > MAX_TASK_BYTES:
            raise InvalidInput(f"the task '{task.id}' is over {MAX_TASK_BYTES >> 20} MB")
        size += length
        if size >= MESSAGE_BYTES or len(chunk) >= MESSAGE_TASKS:
            yield SubmitRequest(tasks_json=chunk)
            chunk, size = [], 0
    yield SubmitRequest(tasks_json=chunk, last=True)
