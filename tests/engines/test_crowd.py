import pytest

from rollout.engines import vllm
from tests.support.engine import bash
from tests.support.service import assert_exact


@pytest.mark.parametrize("crowd", [-1, 1])
def test_a_crowded_engine_is_sent_the_same_tokens(deployment, monkeypatch, crowd):
    monkeypatch.setattr(vllm, "CROWD", crowd)
    episodes = deployment.play({"prompt": "Go."}, bash("seq 9"), bash("ls /"), "Done.", samples=4)
    assert [episode.usage.turns for episode in episodes] == [3] * 4
    assert_exact(episodes, deployment.engine)
