"""Who may call the service, and from where a call needs no protection."""

import ipaddress
from typing import Literal, get_args

from msgspec import Struct

Role = Literal["monitor", "trainer", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)  # each may do what those before it may


class AccessToken(Struct, frozen=True):
    """Mirrors `rollout.v1.AccessToken`, field for field."""

    name: str
    role: Role
    created: float
    revoked: float | None

    def may_act_as(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
