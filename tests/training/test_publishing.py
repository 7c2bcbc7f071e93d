import pytest

from rollout.records.errors import Conflict, InvalidInput
from tests.support.engine import Say
from tests.support.service import assert_exact, eventually
from tests.support.training import tasks
from tests.support.weights import assert_true_versions

WEIGHTS = ["initial", "v1", "v2", "v3"]


def versions_played(deployment, count=1):
    episodes = deployment.play(tasks(count), evaluation=True)
    assert {each.status for each in episodes} == {"completed"}
    return episodes, {span.version for each in episodes for span in each.segments[0].spans}


def test_a_reply_carries_on_across_a_publish_and_each_token_has_its_version(deployment, save):
    engine = deployment.engine

    async def script(asked):
        if engine.log:
            return "and the rest."
        await engine.until_paused()
        return Say(engine.encode("The first part "), "abort")

    engine.script = script
    run = deployment.client.submit(tasks(1))
    eventually(lambda: engine.in_flight)
    assert deployment.client.publish(save()) == 1
    (episode,) = next(run.batches()).episodes
    assert episode.answer == "The first part and the rest."
    assert [span.version for span in episode.segments[0].spans] == [0, 1]
    assert_exact([episode], engine)
    assert_true_versions([episode], WEIGHTS)


def test_no_cached_prefix_outlives_a_publish_or_a_push(deployment, save):
    client, engine = deployment.client, deployment.engine
    played = [versions_played(deployment)]
    client.publish(save())
    played.append(versions_played(deployment))
    with client.updating_weights():
        assert engine.paused
        engine.weights = "v2"
    played.append(versions_played(deployment))
    engine.weights, engine.label, engine.cache = "v3", "a trainer's own", {}
    played.append(versions_played(deployment))
    assert [versions for _, versions in played] == [{0}, {1}, {2}, {3}]
    assert_true_versions([each for episodes, _ in played for each in episodes], WEIGHTS)


def test_adapters_replace_each_other_in_every_process(deploy, save):
    publisher, other = deploy(), deploy()
    weights = ["initial", "v1", "initial+v2", "initial+v3", "v4"]
    for version, adapter in enumerate([False, True, True, False], 1):
        publisher.client.publish(save(adapter=adapter))
        episodes, versions = versions_played(other, 2)
        assert versions == {version}
        assert_true_versions(episodes, weights)
        assert len(other.engine.adapters) == adapter


def test_a_publish_that_fails_on_one_engine_is_undone_on_all(deploy, engine, second_engine, save):
    deployment = deploy(engine=f"{engine.url},{second_engine.url}")
    deployment.client.publish(save())
    second_engine.refuses = {"v2"}
    with pytest.raises(Conflict, match=r"version 1 stays.*the checkpoint is broken"):
        deployment.client.publish(save())
    assert engine.weights == second_engine.weights == "v1"
    episodes, versions = versions_played(deployment, 2)
    assert versions == {1}
    assert_true_versions(episodes, WEIGHTS)


def test_weights_that_cannot_be_restored_are_never_served(deploy, save):
    deployment = deploy(max_attempts=1)
    client = deployment.client
    client.publish(save(folder="latest"))
    with pytest.raises(Conflict):
        client.publish(save("broken", folder="latest"))
    (episode,) = deployment.play(tasks(1))
    assert (episode.status, "publish again" in episode.cause) == ("failed", True)
    assert client.publish(save(folder="latest")) == 2
    assert_true_versions(versions_played(deployment)[0], WEIGHTS)


def test_a_push_that_fails_makes_no_version(deployment):
    def push():
        with deployment.client.updating_weights():
            deployment.engine.weights = "half written"
            raise KeyError

    with pytest.raises(KeyError):
        push()
    assert_true_versions(versions_played(deployment)[0], ["initial"])
    with pytest.raises(Conflict, match="begin an update first"):
        deployment.client.end_update()


def test_an_engine_that_restarts_gets_the_weights_of_the_run_that_trains_it(deployment, save):
    run = deployment.client.submit(tasks(2), max_staleness=0)
    batches = run.batches()
    next(batches).ack()
    run.pause()
    run.publish(save())
    deployment.engine.restart()
    run.resume()
    (episode,) = next(batches).episodes
    assert episode.segments[0].spans[0].version == 1
    assert_true_versions([episode], WEIGHTS)

    deployment.engine.restart()  # with that run over, this is the start of a new experiment
    _, versions = versions_played(deployment)
    assert (versions, deployment.engine.weights) == ({2}, "initial")


def test_only_one_run_may_publish_and_only_from_declared_folders(deployment, save, tmp_path):
    client = deployment.client
    first, second = (client.submit(tasks(1), max_staleness=0, name=name) for name in "ab")
    first.publish(folder := save())
    with pytest.raises(Conflict, match="the run 'a' is training"):
        second.publish(folder)
    first.cancel()
    assert second.publish(folder) == 2

    (outside := tmp_path / "outside").mkdir()
    (folder.parent / "link").symlink_to(outside)
    for path in (outside, folder.parent / "link", folder / "../../../outside"):
        with pytest.raises(InvalidInput, match="--checkpoint-roots"):
            client.publish(path)
    with pytest.raises(InvalidInput, match=r"no \.safetensors"):
        client.publish(folder.parent)
    with pytest.raises(InvalidInput, match="cannot read"):
        client.publish(folder.parent / "missing")
