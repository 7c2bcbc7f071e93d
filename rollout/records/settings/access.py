"""Tokens and TLS, for a server and for its clients."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, FilePath, SecretStr

from rollout.records.validation import Strict


def _hard_to_guess(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if len(text) < 24 or not (text.isascii() and text.isprintable()):
        raise ValueError("a token is at least 24 printable ASCII characters")
    return SecretStr(text)


Secret = Annotated[SecretStr, AfterValidator(_hard_to_guess)]


class AccessSettings(Strict):
    admin_token: Secret | None = None
    """The secret of the token named `admin`. A new value revokes the one before it."""
    trainer_token: Secret | None = None
    """The secret of the token named `trainer`."""
    monitor_token: Secret | None = None
    """The secret of the token named `monitor`, which can only read metrics."""
    tls_cert: FilePath | None = None
    """The server's certificate chain, as PEM, for both gRPC and HTTP."""
    tls_key: FilePath | None = None
    """Its private key, as PEM, unless the certificate's file holds it."""
    behind_tls_proxy: bool = False
    """Listen beyond loopback without TLS, because a proxy or mesh in front provides it."""


class Credentials(Strict):
    token: SecretStr | None = None
    """The access token to show to the server."""
    tls_ca: Path | None = None
    """A PEM file of the authority that signed the server's certificate, unless a public one did."""
