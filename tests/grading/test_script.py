import pytest
from aiohttp import web

from rollout.grading.bench import GraderBroken
from tests.support.engine import bash

REWARDS = ["/logs/reward.json", "/logs/reward.txt"]


def task(command, **fields):
    return {"grader": {"kind": "script", "command": command, "reward_files": REWARDS} | fields}


@pytest.mark.parametrize(
    ("command", "reward"),
    [
        ("echo 0.25 >/logs/reward.txt; exit 1", 0.25),
        (
            """echo 1 >/logs/reward.txt; echo '{"reward": 0.5, "style": 1}' >/logs/reward.json""",
            0.5,
        ),
        ("""echo '{"accuracy": 0.75}' >/logs/reward.json""", 0.75),
    ],
)
async def test_the_first_reward_file_outranks_the_others_and_the_status(graded, command, reward):
    assert (await graded(task(command))).reward == reward


@pytest.mark.parametrize("command", ["true", "echo nan >/logs/reward.txt", ": >/logs/reward.json"])
async def test_a_grader_that_gives_no_number_is_an_error(graded, command):
    with pytest.raises(GraderBroken, match="/logs/reward"):
        await graded(task(command))


async def test_work_that_keeps_the_grader_from_scoring_gets_zero(graded):
    grade = await graded(task("[ -e stop ] || echo 0.5 >/logs/reward.txt"), "touch stop")
    assert grade.reward == 0


def test_a_broken_grader_fails_the_episode_at_its_first_attempt(deployment):
    (episode,) = deployment.play(task("true") | {"prompt": "Go."}, "Done.")
    assert (episode.status, episode.reward, len(deployment.engine.log)) == ("failed", None, 1)


@pytest.mark.parametrize(("in_place", "reward"), [(True, 1), (False, 0)])
def test_only_grading_in_place_meets_the_agents_processes(deployment, in_place, reward):
    check = 'pid=$(cat pid) && grep -q 987 "/proc/$pid/cmdline" && test -z "$MINE"'
    grader = {"kind": "script", "command": check, "in_place": in_place}
    start = bash("export MINE=1; sleep 987 & echo $! >pid")
    (episode,) = deployment.play({"prompt": "Start it.", "grader": grader}, start, "Up.")
    assert episode.reward == reward


@pytest.mark.parametrize("in_place", [True, False])
async def test_the_grader_has_a_network_policy_of_its_own(graded, serve, in_place):
    async def page(request):
        return web.Response(text="here")

    url = await serve(page)
    fetch = f"python3 -c 'import urllib.request as r; r.urlopen(\"{url}\")'"
    fetch = f"no_proxy= NO_PROXY= {fetch}"
    closed = {"grader": {"kind": "script", "command": fetch, "in_place": in_place}}
    opened = closed | {"grading_hosts": [url.removeprefix("http://")]}
    assert (await graded(opened, f"! {fetch}")).reward == 1
    assert (await graded(closed)).reward == 0
