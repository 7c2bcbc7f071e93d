import time

from rollout.store import admission
from tests.support.service import eventually
from tests.support.training import task_ids, tasks


def order(deployment, run):
    query = (
        "SELECT task_id FROM groups JOIN runs r ON r.id = run_id WHERE name = $1 ORDER BY groups.id"
    )
    run.wait()
    return [int(row["task_id"]) for row in deployment.sql(query, run.name)]


def test_each_epoch_plays_every_task_in_an_order_that_the_seed_decides(deployment):
    runs = [deployment.client.submit(tasks(5), epochs=2, shuffle=seed) for seed in (1, 1, 2, None)]
    one, same, other, plain = (order(deployment, run) for run in runs)
    assert sorted(one[:5]) == sorted(one[5:]) == [0, 1, 2, 3, 4]
    assert one[:5] != one[5:]
    assert one == same != other
    assert plain == [0, 1, 2, 3, 4] * 2
    assert runs[0].status().episodes == 10


def test_tasks_added_to_a_running_run_join_the_current_epoch(deployment):
    run = deployment.client.submit(tasks(2), epochs=2, max_staleness=0)
    batches = run.batches()
    before = [next(batches) for _ in range(3)]
    run.add(tasks(2, start=1))
    assert task_ids(*before, *batches) == [0, 1, 0, 1, 2]
    assert run.status().episodes == 5


def test_a_paused_run_starts_nothing(deployment):
    run = deployment.client.submit(tasks(1))
    run.wait()
    run.pause()
    run.add(tasks(1, start=1))
    time.sleep(0.3)
    assert (len(deployment.engine.log), run.accounts().paused) == (1, True)
    run.resume()
    assert run.wait().completed == 2


def test_play_waits_for_a_trainer_that_has_fallen_far_behind(deployment, monkeypatch):
    monkeypatch.setattr(admission, "MAX_UNPULLED", 4)
    monkeypatch.setattr(admission, "LOOKAHEAD", 2)
    run = deployment.client.submit(tasks(1), epochs=1000, tools=[])
    next(run.batches())
    eventually(lambda: run.status().completed >= 5)
    eventually(lambda: not run.status().running)
    settled = run.status().completed
    time.sleep(0.3)
    assert run.status().completed == settled < 50
