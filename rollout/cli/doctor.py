"""`rollout doctor`."""

import asyncio
from collections.abc import Awaitable, Callable

from rollout.cli.layers import Flags
from rollout.records.errors import RolloutError
from rollout.records.settings import Settings

ADVICE = {
    "local": "Install bubblewrap (sudo apt-get install bubblewrap). On Ubuntu 24.04 it also needs "
    "an AppArmor profile. macOS has none, and uses Docker.",
    "docker": "Install and start Docker, or set DOCKER_HOST. Tasks that name an image need it.",
    "kubernetes": "Set KUBECONFIG, and --sandbox-namespace to one where you may manage pods.",
}


class DoctorFlags(Flags, Settings):
    pass


def doctor(*, flags: DoctorFlags | None = None) -> int:
    """Say what this machine lacks, and how to get it. Exits with 0 if it can run episodes."""
    return 0 if asyncio.run(_examine((flags or DoctorFlags()).part(Settings))) else 1


async def _examine(settings: Settings) -> bool:
    from importlib.util import find_spec

    from rollout.runtime.wiring import open_services, open_store
    from sandboxes.pool import Pool

    async def database() -> str:
        async with open_store(settings):
            return "the one named" if settings.database_url else f"embedded, in {settings.home}"

    async def engine() -> str:
        if not settings.model:
            if settings.engine or (find_spec("torch") and find_spec("transformers")):
                return "give --model to check it"
            raise RolloutError("give --engine URL, or install the `transformers` extra")
        async with open_store(settings) as store, open_services(settings, store) as services:
            found = services.policy.capabilities
        mode = "processed" if found.processed_logprobs else "raw, so only temperature 1 is allowed"
        return f"context of {found.max_context:,} tokens; logprobs are {mode}"

    healthy = [await _check("database", database), await _check("engine", engine)]
    working = [
        await _check(f"{name} sandbox", Pool(name, settings.sandbox_config).probe, ADVICE[name])
        for name in (("local", "docker") if settings.sandbox == "auto" else (settings.sandbox,))
    ]
    return all(healthy) and any(working)


async def _check(name: str, probe: Callable[[], Awaitable[str | None]], advice: str = "") -> bool:
    from sandboxes.errors import SandboxError

    try:
        print(f"ok       {name}: {await probe() or 'works'}")
    except (RolloutError, SandboxError) as error:
        print(f"missing  {name}: {error}" + (advice and f"\n         {advice}"))
        return False
    return True
