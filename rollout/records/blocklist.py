"""Sites that hold answers. `visit` refuses them in words that the audit recognises."""

REFUSAL = "this site is blocked: "


def refused_url(output: str) -> str | None:
    """The blocked address that a call asked for or was redirected to, given the call's output."""
    prefix = f"Error: {REFUSAL}"
    return output.removeprefix(prefix) if output.startswith(prefix) else None
