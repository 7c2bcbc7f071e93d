"""The code that an operator adds to the service."""

from rollout.records.options.agent import Names
from rollout.records.validation import Strict


class ExtensionSettings(Strict):
    extra_tools: Names = []
    """Your own tools, each as `[name=]module:function` or `[name=]file.py:function`."""
    extra_graders: Names = []
    """Your own graders, written as for `extra_tools`."""
    extra_parsers: Names = []
    """Your own test log parsers, written as for `extra_tools`."""
    extra_agents: Names = []
    """Your own agents, written as for `extra_tools`."""
