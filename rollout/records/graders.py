"""How a task is scored. None of this reaches the agent's prompt or sandbox."""

from typing import Annotated

from pydantic import Field

from rollout.records.command_graders import ScriptGrader, TestsGrader
from rollout.records.custom_grader import CustomGrader
from rollout.records.metric import MetricGrader
from rollout.records.output_graders import AnswerGrader, FilesGrader, JudgeGrader

Grader = Annotated[
    TestsGrader
    | ScriptGrader
    | AnswerGrader
    | FilesGrader
    | JudgeGrader
    | MetricGrader
    | CustomGrader,
    Field(discriminator="kind"),
]
