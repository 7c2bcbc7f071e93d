"""mini-swe-agent, with its own prompts and loop, and the episode's sandbox as its environment."""

import os
import shlex
from functools import cache
from types import SimpleNamespace
from typing import Any

from rollout.gateway.hosted import GaveUp
from rollout.gateway.python import Harness, Job


@Harness
def mini_swe_agent(job: Job) -> str | None:
    mini = _package()
    config = mini.config
    access = {
        "api_base": job.openai_url,
        "api_key": job.api_key,
        "timeout": job.options.max_seconds,
    }
    model = mini.Model(
        **config["model"] | {"model_kwargs": config["model"]["model_kwargs"] | access},
        model_name="openai/policy",
        cost_tracking="ignore_errors",
    )
    model.abort_exceptions = [Exception]  # the gateway has already retried whatever can pass
    environment = Environment(job, config["environment"]["env"])
    result = mini.Agent(model, environment, **config["agent"]).run(job.prompt)
    if result["exit_status"] != "Submitted":
        raise GaveUp(f"mini-swe-agent ended with {result['exit_status']}")
    return result["submission"] or None


class Environment:
    def __init__(self, job: Job, variables: dict[str, str]) -> None:
        self.config, self._job = variables, job
        self._exports = shlex.join(["export", *(f"{k}={v}" for k, v in variables.items())])
        about = job.run("uname -s; uname -r; uname -v; uname -m").text.splitlines() + [""] * 4
        self._about = dict(zip(("system", "release", "version", "machine"), about, strict=False))

    def execute(self, action: dict[str, Any], cwd: str = "") -> dict[str, Any]:
        command = str(action["command"])
        if "\0" in command:
            return {"output": "", "returncode": -1, "exception_info": "a command cannot hold a NUL"}
        # Its prompt promises a new shell for each command.
        result = self._job.run(f"({self._exports}; eval {shlex.quote(command)})")
        problem = "the command timed out" if result.timed_out else ""
        output = {"output": result.text, "returncode": result.exit_code, "exception_info": problem}
        _package().check_finished(self, output)
        return output

    def get_template_vars(self, **others: Any) -> dict[str, Any]:
        return self._about | others

    def serialize(self) -> dict[str, Any]:
        return {}


@cache
def _package() -> SimpleNamespace:
    os.environ.setdefault("MSWEA_SILENT_STARTUP", "1")
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or it downloads a price list
    try:
        import litellm
        from minisweagent.agents.default import DefaultAgent
        from minisweagent.config import builtin_config_dir, get_config_from_spec
        from minisweagent.environments.local import LocalEnvironment
        from minisweagent.models.litellm_model import LitellmModel
    except ImportError as error:
        raise GaveUp(f"Install the `mini-swe-agent` extra ({error}).") from error
    litellm.suppress_debug_info = True
    return SimpleNamespace(
        Agent=DefaultAgent,
        Model=LitellmModel,
        check_finished=LocalEnvironment._check_finished,
        config=get_config_from_spec(builtin_config_dir / "mini.yaml"),
    )
