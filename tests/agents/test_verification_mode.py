import pytest

from rollout.records.errors import InvalidInput
from rollout.records.message import Message
from rollout.tokens.model import load_chat_model
from rollout.tokens.renderer import Renderer
from tests.support.agents import TASK, text_of

LINE = "\n\nVerification protocol: enabled"
KNOWING = """
{%- if verification and messages[0].role != "system" %}{{ raise_exception("no system") }}{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}{{ " (verifying)" if verification and loop.first }}<|im_end|>
{% endfor %}{{ "<|im_start|>assistant\n" if add_generation_prompt }}"""


@pytest.mark.parametrize(("run", "expected"), [(True, [1, 1, 0]), (False, [0, 1, 0])])
def test_a_run_or_a_task_turns_it_on(deployment, run, expected):
    tasks = [TASK, TASK | {"verification": True}, TASK | {"verification": False}]
    episodes = deployment.play(tasks, verification=run, system_prompt="Think.")
    texts = [text_of(episode.segments[0], deployment.engine) for episode in episodes]
    assert [text.count(f"Think.{LINE}") for text in texts] == expected


def test_it_is_refused_without_a_system_message(deployment):
    with pytest.raises(InvalidInput, match="task 1: verification mode needs a system message"):
        deployment.client.submit([TASK], tools=[], chat_template_kwargs={"verification": True})


def test_a_template_that_knows_the_variable_applies_it_itself(model, tmp_path):
    (tmp_path / "template").write_text(KNOWING)
    chat = load_chat_model(str(model), tmp_path / "template")
    renderer = Renderer(chat, variables={"verification": True})
    text = chat.vocabulary.decode(
        renderer.opening([Message("system", "Hi."), Message("user", "?")])
    )
    assert "Hi. (verifying)<|im_end|>" in text


def test_a_tasks_template_variables_reach_the_template(deployment):
    quiet = TASK | {"chat_template_kwargs": {"enable_thinking": False}}
    episodes = deployment.play([TASK, quiet])
    texts = [text_of(episode.segments[0], deployment.engine) for episode in episodes]
    assert ["<think>\n\n</think>" in text for text in texts] == [False, True]
