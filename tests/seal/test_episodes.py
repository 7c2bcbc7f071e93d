import asyncio
import io
import tarfile

import pytest

from rollout.records.errors import InvalidInput, NotFound
from rollout.store import seals
from rollout.store.database import open_database
from tests.support.engine import bash
from tests.support.leaks import BUGGY, COPIES, GIT_LEAKS, PATCH

TASK = {"prompt": "Fix it.", "reference_patch": PATCH}


def names(tar):
    return tarfile.open(fileobj=io.BytesIO(tar)).getnames()


async def test_the_evidence_is_stored_with_each_request_to_the_proxy(deployment):
    task = TASK | {"setup": GIT_LEAKS["branch"], "allowed_hosts": ["allowed.invalid"]}
    # The proxy refuses this name without looking it up.
    fetch = bash("python3 -c 'import urllib.request as r; r.urlopen(\"http://other.invalid/a\")'")
    (episode,) = await asyncio.to_thread(deployment.play, task, fetch, "Done.")
    assert "403" in episode.tool_calls[0].output
    async with open_database(deployment.database_url) as database:
        (evidence,) = (
            await database.transact(seals.of_episodes, [int(episode.episode_id)])
        ).values()
    assert (len(evidence.proved), evidence.waived) == (3, ("allowed.invalid may be reached",))
    assert (evidence.repositories[0].stripped_commits, evidence.scan.passages) == (1, 1)
    assert [(each.target, each.allowed) for each in evidence.requests] == [
        ("http://other.invalid/a", False)
    ]


def test_a_task_that_leaks_fails_before_the_policy_is_asked(deployment):
    task = TASK | {"files": {"shop.py": BUGGY}, "setup": COPIES["/tmp/fix.patch"]}
    (episode,) = deployment.play(task, "Done.")
    assert (episode.status, episode.reward, deployment.engine.log) == ("failed", None, [])
    assert "/tmp/fix.patch holds" in episode.cause


def test_the_diff_and_the_artifacts_can_be_downloaded(deployment, cli):
    task = {"prompt": "Go.", "files": {"a": "1\n", "b": ""}, "artifacts": ["/tmp/out", "b", "none"]}
    edit = bash("echo 2 > a; mkdir /tmp/out; echo 3 > /tmp/out/c; ln -s /etc /tmp/out/link")
    episodes = deployment.play(task, edit, "Done.", samples=2)
    first, second = (episode.episode_id for episode in episodes)
    download = deployment.client.download

    expected = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n"
    assert download(first).decode() == expected
    assert cli("download", second).stdout == expected
    assert names(download(first, "changes")) == ["workspace/a"]
    assert names(download(first, "artifacts")) == ["tmp/out", "tmp/out/c", "workspace/b"]
    assert len(deployment.sql("SELECT DISTINCT changes FROM seals")) == 1
    for missing in ("999", "x", "9" * 30):
        with pytest.raises(NotFound, match="there is no episode"):
            download(missing)
    with pytest.raises(InvalidInput, match="not 'other'"):
        download(first, "other")
