"""What one agent has in its context, and the ways in which a context policy may rewrite it.

Every decision here follows from token counts and text that the log holds, so an agent that is run
again over its log makes the same ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from rollout.agents.prompts import prompt
from rollout.agents.scene import Scene
from rollout.records.log import Reason
from rollout.records.message import Message
from rollout.tokens.collector import Draft, Head

ELIDED = "[output omitted]"
WITHHELD = "[shown later]"
ELIDED_TOKENS = 24  # about what an elided result takes, with its template
MIN_NOTE_TOKENS = 16


@dataclass(frozen=True, slots=True)
class Step:
    """A reply and the messages that answered it."""

    reply: Message
    results: tuple[Message, ...]
    reply_tokens: int
    result_tokens: int

    @property
    def tokens(self) -> int:
        return self.reply_tokens + self.result_tokens

    def saying(self, text: str) -> "Step":
        """The step with this text in place of each tool's output."""
        results = tuple(
            structs.replace(each, content=text) if each.role == "tool" else each
            for each in self.results
        )
        return replace(self, results=results, result_tokens=ELIDED_TOKENS * len(results))


class History:
    def __init__(self, scene: Scene, opening: Sequence[Message]) -> None:
        self.options, self._scene, self._opening = scene.options, scene, opening
        self.summary = ""  # of the steps that are gone
        self.steps: list[Step] = []
        self.round, self.calls = 1, 0  # since the last restart
        self._limit = scene.collector.max_context
        self._draft = self._open([], "start")
        self._divide(len(self._draft))

    @property
    def full(self) -> bool:
        """Whether the next turn would eat into the room kept for a reply and a summary."""
        return bool(self.steps) and len(self._draft) > self._threshold

    @property
    def room_for_results(self) -> int | None:
        """What a new segment could carry, beside the last reply and a summary."""
        if self.options.context_policy == "none":
            return None
        return max(self._free // 2 - len(self._head.turn.sampled), self._free // 8, 1)

    async def sample(self) -> Head:
        self._head = head = await self._scene.collector.sample(self._draft)
        if head.turn.number == 0:  # a template may print the date, so trust the log over a render
            self._divide(len(head.turn.context))
        return head

    def add(self, results: Sequence[Message]) -> None:
        head = self._head
        self._draft = draft = head.follow(results)
        self.steps.append(
            Step(head.reply, draft.messages, len(head.turn.sampled), len(draft.context))
        )
        self.calls += len(results)

    async def ask(self, question: str) -> str:
        """End the segment with a turn in which the policy writes a note. Empty if it cannot.

        The last results are withheld, however large they are: the next segment shows them.
        """
        withheld = self.steps[-1].saying(WITHHELD).results
        draft = self._head.follow([*withheld, Message("user", question)])
        if len(draft) + MIN_NOTE_TOKENS > self._limit:
            return ""
        head = await self._scene.collector.sample(draft, max_tokens=self._note_room)
        return head.reply.content

    def restart(self) -> None:
        self.summary, self.steps, self.round, self.calls = "", [], self.round + 1, 0
        self._draft = self._open([], "restart")

    def rewrite(self, steps: list[Step]) -> None:
        """Start a segment with these steps, or with as much of them as fits."""
        self.steps, self._draft = steps, self._open(steps, "compaction")
        if self.full:
            self.elide()

    def elide(self) -> None:
        """Start a segment that is about half full, with only the latest outputs."""
        room = (self._threshold - len(self._open([], "compaction"))) // 2
        for steps in (_thinned(self.steps, room), self.steps[-1:], []):
            self._draft = self._open(steps, "compaction")
            if len(self._draft) <= self._limit - self._reply_room:
                break
        self.steps = steps

    def _divide(self, opening_tokens: int) -> None:
        """Share out the part of the context that the opening leaves free."""
        self._free = self._limit - opening_tokens
        self._reply_room = min(self.options.max_tokens, self._free // 4)
        self._note_room = min(self.options.max_tokens, max(self._free // 6, MIN_NOTE_TOKENS))
        writes_notes = self.options.context_policy in ("summarize", "stages")
        self._threshold = self._limit - self._reply_room - self._note_room * writes_notes

    def _open(self, steps: Sequence[Step], reason: Reason) -> Draft:
        scene, messages = self._scene, list(self._opening)
        if self.summary:  # some templates refuse two user messages in a row
            before = f"{messages.pop().content}\n\n" if messages[-1].role == "user" else ""
            messages.append(
                Message("user", before + prompt("summary").format(summary=self.summary))
            )
        messages += [message for step in steps for message in (step.reply, *step.results)]
        schemas = scene.toolbox.schemas
        return scene.collector.open(messages, schemas, agent=scene.agent, reason=reason)


def _thinned(steps: Sequence[Step], room: int) -> list[Step]:
    """The last step, then earlier ones: whole in the first half of `room`, elided in the second."""
    kept, used, whole = [steps[-1]], steps[-1].tokens, True
    for step in reversed(steps[:-1]):
        whole = whole and used + step.tokens <= room // 2
        step = step if whole else step.saying(ELIDED)
        if (used := used + step.tokens) > room:
            break
        kept.append(step)
    return kept[::-1]
