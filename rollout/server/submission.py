"""Checks a submitted run and stores it, all or nothing."""

import re
from collections.abc import AsyncIterator

import orjson
from yarl import URL

from rollout.records.errors import InvalidInput
from rollout.records.options import RunOptions
from rollout.records.run import new_run_name
from rollout.records.task import Task
from rollout.records.validation import validate
from rollout.runtime.experiments import check_experiments
from rollout.server.backend import Backend
from rollout.server.permits import MAX_TASKS, check_permitted, check_shape
from rollout.store import runs
from rollout.v1.runs_pb2 import SubmitRequest

RUN_NAME = re.compile(r"\w[\w.:@+=, -]{0,127}")


async def submit(backend: Backend, requests: AsyncIterator[SubmitRequest]) -> runs.Run:
    if not (request := await anext(requests, None)):
        raise InvalidInput("the submission is empty")
    name = request.name or new_run_name()
    if not RUN_NAME.fullmatch(name):
        raise InvalidInput("a run's name is up to 128 letters, digits, spaces and _.:@+=,-")
    options, count = _options(backend, request.options_json or "{}"), 0
    policy = backend.services.policy.name
    engine = ",".join(str(URL(url).with_user(None)) for url in backend.settings.engine_urls)
    teachers: set[str | None] = set()
    async with backend.database.long_transaction() as connection:
        run = await runs.create_or_resume(connection, name, policy, engine, options)
        while True:
            numbered = enumerate(request.tasks_json, count + 1)
            tasks = [_task(backend, text, f"task {number}", options) for number, text in numbered]
            tasks = await backend.services.grading.gradable(tasks, skip=options.skip_unsupported)
            await runs.add_tasks(connection, run, tasks)
            if (count := count + len(tasks)) > MAX_TASKS:
                raise InvalidInput(f"a submission has at most {MAX_TASKS:,} tasks")
            teachers |= {task.teacher or options.teacher for task in tasks}
            if request.last:
                break
            if not (request := await anext(requests, None)):
                raise InvalidInput("the submission ended without a message marked `last`")
        if not count:
            raise InvalidInput("there are no tasks to run")
        for teacher in teachers:
            if teacher and backend.teachers:
                await backend.teachers.check(teacher, options)
        await backend.services.policy.prepare(run.id)
    return run


def _options(backend: Backend, text: str) -> RunOptions:
    given = _object(text, "options")
    options = validate(RunOptions, backend.defaults.model_dump() | given, "options")
    policy = backend.services.policy
    policy.check(options)
    backend.services.roster.check(policy, options)
    return options


def _task(backend: Backend, text: str, place: str, options: RunOptions) -> Task:
    fields = _object(text, place)
    task = validate(Task, fields | {"image": fields.get("image") or options.image}, place)
    if task.id is None:
        raise InvalidInput(f"{place}: 'id' is required")
    check_permitted(task, backend.settings, place)
    try:
        backend.services.roster.check(backend.services.policy, options, task)
        check_experiments(options, task)
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None
    return task


def _object(text: str, place: str) -> dict[str, object]:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidInput(f"{place}: not JSON: {error}") from None
    if not isinstance(value, dict):
        raise InvalidInput(f"{place}: not a JSON object")
    check_shape(value, place)
    return value
