"""The token view: a segment's tokens with their masks, logprobs, versions and teacher's scores."""

import asyncio
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import groupby

import numpy as np
from aiohttp import web

from rollout.console.pages import Address, guarded, render, routes
from rollout.records.errors import RolloutError
from rollout.records.segment import Segment
from rollout.store import dossiers
from rollout.store.database import Database
from rollout.store.samples import read_samples
from rollout.store.segments import read_packed, segments_of
from rollout.tokens.model import load_chat_model
from rollout.tokens.vocabulary import Vocabulary

TOKENS_PER_PAGE = 4000
SHADES = (0.1, 0.7, 2.3, 4.6)  # nats; as probabilities, about 90%, 50%, 10% and 1%


@routes.get("/episodes/{episode}/tokens")
@guarded
async def tokens(request: web.Request) -> web.StreamResponse:
    address = Address(request)
    dossier = await address.console.database.transact(dossiers.read, address.number("episode"))
    segments = await _segments(address.console.database, dossier)
    number = address.number("segment", max(len(segments), 1))
    segment = segments[number] if segments else None
    taught = bool(segment and segment.extras.teacher_logprobs is not None)
    shades = ("logprob", "version", *(["teacher"] if taught else []))
    shade, first = address.choice("shade", shades), address.page * TOKENS_PER_PAGE
    vocabulary = await asyncio.to_thread(_vocabulary, dossier.run.policy)
    values = {
        "address": address,
        "dossier": dossier,
        "segments": segments,
        "segment": segment,
        "shade": shade,
        "shades": shades,
        "has_text": bool(vocabulary),
        "pieces": list(_pieces(segment, first, shade, vocabulary)) if segment else [],
        "more": segment and len(segment.token_ids) > first + TOKENS_PER_PAGE,
    }
    return render("tokens.html", values)


async def _segments(database: Database, dossier: dossiers.Dossier) -> list[Segment]:
    """As the teacher scored them, if there is one."""
    if taught := [unit for unit in dossier.samples if unit.teacher]:
        samples = read_samples(database, dossier.run, taught, tool_calls=False)
        return [segment async for sample in samples for segment in sample.segments]
    attempt = dossier.episode.attempt_id or 0
    return segments_of((await database.transact(read_packed, [attempt]))[attempt])


@lru_cache(8)
def _vocabulary(policy: str) -> Vocabulary | None:
    with suppress(RolloutError):
        return load_chat_model(policy).vocabulary
    return None


def _pieces(
    segment: Segment, first: int, shade: str, vocabulary: Vocabulary | None
) -> Iterator[tuple[str, str, str]]:
    """Text, style and description: of each trained token, and of each stretch between them."""
    ids, mask, teacher = segment.token_ids, segment.loss_mask, segment.extras.teacher_logprobs
    rank = np.cumsum(mask, dtype=np.int64) - 1  # among the trained tokens
    versions = sorted({span.version for span in segment.spans})

    def text(start: int, end: int) -> str:
        part = ids[start:end]
        return vocabulary.decode(part) if vocabulary else "".join(f"{id} " for id in part)

    positions = range(first, min(first + TOKENS_PER_PAGE, len(ids)))
    for trained, group in groupby(positions, mask.__getitem__):
        stretch = list(group)
        if not trained:
            yield text(stretch[0], stretch[-1] + 1), "context", ""
            continue
        for at in stretch:
            logprob, version = segment.logprobs[at], segment.policy_versions[at]
            about = f"position {at}, id {ids[at]}, logprob {logprob:.3f}, version {version}"
            heat = {"logprob": bisect(SHADES, -logprob), "version": versions.index(version) % 5}
            if teacher is not None:
                about += f", teacher's logprob {teacher[rank[at]]:.3f}"
                heat["teacher"] = bisect(SHADES, abs(logprob - teacher[rank[at]]))
            yield text(at, at + 1), f"heat{heat[shade]}", about
