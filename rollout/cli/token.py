"""`rollout token`."""

from datetime import datetime

from cyclopts import App

from rollout.cli.connect import ReaderFlags, connect
from rollout.records.access import Role

token = App(name="token")


@token.command
def create(name: str, /, *, role: Role = "trainer", flags: ReaderFlags | None = None) -> None:
    """Print a new token's secret. Once there is a token, every caller needs one.

    Parameters
    ----------
    name
        Who or what will hold it.
    role
        A monitor reads metrics, a trainer also runs tasks, and an admin may do anything.
    """
    with connect(flags or ReaderFlags()) as client:
        print(client.admin.create_token(name, role))


@token.command(name="list")
def list_tokens(*, flags: ReaderFlags | None = None) -> None:
    """List the tokens, oldest first."""
    from rich.table import Table

    from rollout.cli.progress import plain_console

    with connect(flags or ReaderFlags()) as client:
        found = client.admin.tokens()
    table = Table("name", "role", "created", "revoked", box=None)
    for each in found:
        table.add_row(each.name, each.role, _when(each.created), _when(each.revoked))
    plain_console().print(table if found else "There are no tokens.")


@token.command
def revoke(name: str, /, *, flags: ReaderFlags | None = None) -> None:
    """Refuse a token from now on.

    Parameters
    ----------
    name
        The token's name.
    """
    with connect(flags or ReaderFlags()) as client:
        client.admin.revoke_token(name)


def _when(moment: float | None) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M}" if moment else ""
