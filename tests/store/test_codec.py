import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from rollout.records.log import Exchange, Span, Turn
from rollout.store import codec
from rollout.store.segments import segments_of

ids = st.lists(st.integers(0, 2**31 - 1), max_size=40)


@given(turns=st.lists(st.tuples(ids, ids), min_size=1, max_size=6))
@example(turns=[([], []), (list(range(0, 900_000, 3)), [65_535, 65_536]), ([], [7])])
def test_any_ids_come_back_turn_by_turn_and_joined(turns):
    packed, expected = [], []
    for number, (context, sampled) in enumerate(turns):
        arrays = np.array(context, np.int32), np.array(sampled, np.int32)
        logprobs = -np.arange(len(sampled), dtype=np.float32)
        spans = (Span(0, len(sampled), number),)
        parent = number - 1 if number else None
        row = codec.encode(
            Turn("main", number, parent, "start", *arrays, logprobs, spans, Exchange())
        )
        turn = codec.decode(row)
        assert (turn.context.tolist(), turn.sampled.tolist()) == (context, sampled)
        assert (turn.logprobs.tolist(), turn.versions) == (logprobs.tolist(), spans)
        packed.append(codec.packed_turn(row.arrays))
        expected += [(each, -1) for each in context] + [(each, number) for each in sampled]
    (segment,) = segments_of(packed)
    assert list(zip(segment.token_ids, segment.policy_versions, strict=True)) == expected
