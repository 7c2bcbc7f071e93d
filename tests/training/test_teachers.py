import shutil

import numpy as np
import pytest

from rollout.records.errors import Conflict, InvalidInput
from tests.support.engine import bash, in_order
from tests.support.models import make_model, tokenizer_of
from tests.support.training import tasks
from tests.support.weights import UpdatableEngine, logprob_under


@pytest.fixture
def school(deploy, model, second_engine, tmp_path):
    """A deployment with the teachers `maths`, on the second engine, `code` and `foreign`."""
    bare = shutil.copytree(model, tmp_path / "bare", ignore=shutil.ignore_patterns("*.jinja"))
    with UpdatableEngine(tokenizer_of(model)) as third:
        second_engine.weights, third.weights = "maths", "code"
        teachers = {
            "maths": {"model": str(bare), "engine": second_engine.url},
            "code": {"model": str(model), "engine": third.url},
            "foreign": {
                "model": str(make_model(tmp_path / "llama", "llama3")),
                "engine": third.url,
            },
        }
        yield deploy(teachers=teachers)


def test_each_task_gets_its_own_teachers_scores(school):
    school.engine.script = in_order(bash("echo hi"), "Done.")
    mixed = tasks(2) + tasks(1, start=2, teacher="code")
    (batch,) = school.client.submit(mixed, teacher="maths", teacher_top_k=2).batches(groups=3)
    arrays = batch.pack(weights="teacher")
    assert (arrays["teacher_mask"] == arrays["loss_mask"]).all()
    for row, episode in enumerate(batch.episodes):
        teacher, share = ("code", 0.5) if episode.task_id == "2" else ("maths", 0.25)
        ids, trained = arrays["input_ids"][row], np.flatnonzero(arrays["loss_mask"][row])
        expected = [logprob_under(teacher, ids, at) for at in trained]
        assert arrays["teacher_logprobs"][row, trained].tolist() == expected
        assert (arrays["teacher_top_ids"][row, trained] == [0, 1]).all()
        assert arrays["loss_weights"][row].sum() == pytest.approx(share)


def test_a_teacher_that_could_not_score_is_refused_at_submit(school, second_engine):
    second_engine.max_context = 1000
    for teacher, problem in [
        ("foreign", "vocabulary"),
        ("nobody", "maths, code"),
        ("maths", "1000"),
    ]:
        with pytest.raises(InvalidInput, match=problem):
            school.client.submit(tasks(1, teacher=teacher))
    assert school.client.runs() == []


def test_scoring_is_retried_and_a_broken_teacher_halts_the_run_without_loss(school, second_engine):
    run = school.client.submit(tasks(1), teacher="maths", max_staleness=0, max_attempts=2)
    second_engine.faults.extend([400] * 2)
    with pytest.raises(Conflict, match="the teacher 'maths' keeps failing"):
        next(run.batches())
    run.add(tasks(1))
    assert next(run.batches()).pack()["teacher_mask"].any()
    assert len(school.engine.log) == 1
