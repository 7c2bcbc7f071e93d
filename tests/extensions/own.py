import asyncio

from rollout.records.episode import Grade
from rollout.tools.tool import Call, tool

EVENTS = []
PAIR = asyncio.Barrier(2)


def divide(a: float, b: float = 2) -> dict[str, float]:
    """Divide two numbers."""
    return {"quotient": a / b}


def offline() -> str:
    raise ConnectionError("the weather service is away")


async def note(word: str, seconds: float = 0) -> str:
    await asyncio.sleep(seconds)
    EVENTS.append(word)
    return " ".join(EVENTS)


async def meet(word: str, seconds: float = 0) -> str:
    await PAIR.wait()
    await asyncio.sleep(seconds)
    return word


meet = tool(meet, concurrent=True)


async def peek(call: Call, path: str) -> str:
    content = await call.sandbox.read(path)
    return f"{call.task.id} {call.agent} {call.turn} {content.decode()}"


async def counted(bench, scale=1):
    async with bench.worked() as sandbox:
        return Grade(float((await sandbox.run("cat count")).text) * scale, "counted")
