"""The example trainer's losses, each on a batch of its own kind. `make learn` shows it learning."""

import pytest

from tests.support.tiny import tiny_model

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("top_k", [0, 8])
def test_distillation_lowers_the_kl_to_the_teacher(deploy, tmp_path, top_k):
    from examples.trainer import Trainer

    student, teacher = (str(tmp_path / name) for name in ("student", "teacher"))
    tiny_model(student, 0), tiny_model(teacher, 1)
    client = deploy(model=student, engine=None, teachers={"other": {"model": teacher}}).client
    options = {"teacher": "other", "teacher_top_k": top_k, "tools": [], "max_tokens": 4}
    batch = next(client.submit([{"prompt": "Go."}], samples=4, **options).batches())
    trainer = Trainer(student, "distil", rate=1e-3)
    kl = [trainer.step(batch) for _ in range(4)]
    assert kl[-1] < kl[0] > 0


def test_a_window_is_trained_only_where_its_ratio_is_in_bounds():
    import torch

    from examples.trainer import windowed

    new = torch.zeros(3, requires_grad=True)
    tokens = {"logprobs": -torch.tensor([1.5, 3, 0.25]).log(), "advantages": torch.full([3], 2.0)}
    windowed(new, torch.zeros(3, 1), new.detach(), tokens).sum().backward()
    assert new.grad.tolist() == pytest.approx([-3, 0, 0])
