import pytest

from tests.support.chaos import run_chaos


@pytest.mark.docker
@pytest.mark.timeout(900)
def test_the_guarantees_hold_while_parts_are_killed_frozen_and_restarted(model, tmp_path):
    happened = run_chaos(model, tmp_path, episodes=80, blows=8, seed=1)
    assert sum(happened["blows"].values()) >= 4
