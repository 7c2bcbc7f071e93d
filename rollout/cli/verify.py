"""`rollout verify`."""

from rollout.cli.connect import connect
from rollout.cli.layers import Flags
from rollout.records.errors import Conflict
from rollout.records.settings.engine import EngineSettings
from rollout.records.settings.service import ClientSettings, StoreSettings


class VerifyFlags(Flags, ClientSettings, StoreSettings, EngineSettings):
    pass


def verify(run: str, /, *, tolerance: float | None = None, flags: VerifyFlags | None = None) -> int:
    """Score a run's stored tokens again on the engine, and show the first that disagrees.

    Parameters
    ----------
    run
        The run's name. Without --model, the model and engine are those that it ran with.
    tolerance
        The largest difference that agrees. By default it suits the engine's precision.
    """
    flags = flags or VerifyFlags()
    if not (flags.server or flags.model):
        with connect(flags) as client:
            status = client.run(run).status()
        engine = flags.engine or status.engine or None
        flags = flags.model_copy(update={"model": status.policy, "engine": engine})
    checked, skipped, largest = 0, 0, 0.0
    with connect(flags) as client:
        for result in client.run(run).verify(tolerance):
            if result.HasField("disagreement"):
                token = result.disagreement
                print(
                    f"Episode {result.episode_id}, segment {result.segment}, position "
                    f"{token.position}: token {token.token_id} {token.text!r} has the logprob "
                    f"{token.stored:.5f} on record, and the engine gives {token.scored:.5f}."
                )
                return 1
            tolerance = result.tolerance
            checked += result.checked_tokens
            skipped += result.skipped_tokens
            largest = max(largest, result.largest_difference)
    if not checked:
        raise Conflict("the run has no tokens from the weights that the engine holds now")
    print(
        f"All {checked:,} tokens agree within {tolerance:g}; "
        f"the largest difference is {largest:.2g}."
    )
    if skipped:
        print(f"{skipped:,} more were sampled by other weights, and were not checked.")
    return 0
