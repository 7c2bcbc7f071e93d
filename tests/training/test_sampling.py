import pytest

from rollout.records.errors import InvalidInput
from tests.support.engine import Say, bash
from tests.support.training import tasks
from tests.support.weights import experts_of


def test_training_is_refused_where_a_trainer_could_not_match_the_logprobs(deployment):
    for options, problem in [
        ({"top_k": 20}, "--return-sampling-mask"),
        ({"top_p": 0.9}, "--return-sampling-mask"),
        ({"presence_penalty": 1.5}, "penalties"),
    ]:
        with pytest.raises(InvalidInput, match=problem):
            deployment.client.submit(tasks(1), **options)
        deployment.play(tasks(1), evaluation=True, **options)
        assert deployment.engine.log[-1].params.items() >= options.items()


def test_masks_and_experts_line_up_across_turns_and_an_abort(deploy, engine):
    engine.masks = engine.experts = True
    replies = iter([Say(engine.encode("Let me "), "abort"), bash("echo hi"), "Done."])
    engine.script = lambda _: next(replies)
    arrays = next(deploy().client.submit(tasks(1), top_k=20).batches()).pack("packed")
    ids, trained = arrays["input_ids"], arrays["loss_mask"]
    assert (arrays["routed_experts"][:-1] == experts_of(ids[:-1])).all()
    assert (arrays["routed_experts"][-1] == -1).all()
    allowed = [[each for each in row if each >= 0] for row in arrays["sampling_mask"][trained]]
    assert allowed == [[token, *range(token % 3)] for token in ids[trained]]
    assert (arrays["sampling_mask"][~trained] == -1).all()
