"""Streams tasks to the service. A bad one ends the stream early, and nothing is submitted."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec

from rollout.client.connection import Connection
from rollout.records.errors import InvalidInput
from rollout.records.task import MAX_TASK_BYTES
from rollout.tasks import TaskSource, read_tasks
from rollout.v1.runs_pb2 import Run, SubmitRequest
from rollout.v1.runs_pb2_grpc import RunsStub

MESSAGE_BYTES = 1 << 20
MESSAGE_TASKS = 2000


def submit(
    connection: Connection,
    tasks: TaskSource,
    name: str,
    limit: int | None,
    options: Mapping[str, Any],
) -> Run:
    first = SubmitRequest(name=name, options_json=msgspec.json.encode(options).decode())
    failures: list[Exception] = []

    def requests() -> Iterator[SubmitRequest]:  # gRPC runs this on a thread of its own
        try:
            yield first
            yield from _chunks(tasks, limit)
        except Exception as error:
            failures.append(error)

    try:
        stub = RunsStub(connection.channel)
        return connection.call(lambda: stub.Submit(requests()), repeatable=False)
    finally:
        if failures:
            raise failures[0] from None


def _chunks(tasks: TaskSource, limit: int | None) -> Iterator[SubmitRequest]:
    chunk: list[str] = []
    size = 0
    for task in islice(read_tasks(tasks), limit):
        chunk.append(text := task.to_json())
        if (length := len(text.encode())) > MAX_TASK_BYTES:
            raise InvalidInput(f"the task '{task.id}' is over {MAX_TASK_BYTES >> 20} MB")
        size += length
        if size >= MESSAGE_BYTES or len(chunk) >= MESSAGE_TASKS:
            yield SubmitRequest(tasks_json=chunk)
            chunk, size = [], 0
    yield SubmitRequest(tasks_json=chunk, last=True)
