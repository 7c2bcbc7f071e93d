"""Opens a channel to the service. No token leaves this machine in the clear unless asked to."""

import os
from pathlib import Path
from typing import Any

import grpc

from rollout.records.access import is_loopback
from rollout.records.errors import InvalidInput

OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
)


def open_channel(address: str, token: str | None, tls_ca: str | Path | None) -> grpc.Channel:
    """Uses TLS beyond loopback or with an authority; `https://` and `http://` say otherwise."""
    token = (token or os.environ.get("ROLLOUT_TOKEN", "")).strip()
    tls_ca = tls_ca or os.environ.get("ROLLOUT_TLS_CA")
    if not (token.isascii() and token.isprintable()):
        raise InvalidInput("the access token has characters that no token has")
    if address.startswith(("http://", "https://")):
        secure, address = address.startswith("https"), address.partition("://")[2].rstrip("/")
    elif address.startswith("unix:"):
        secure = False
    else:
        secure = bool(tls_ca) or not is_loopback(address.rpartition(":")[0])
    if secure:
        channel = grpc.secure_channel(address, _trusting(tls_ca), OPTIONS)
    else:
        channel = grpc.insecure_channel(address, OPTIONS)
    return grpc.intercept_channel(channel, _Bearer(token)) if token else channel


def _trusting(authority: str | Path | None) -> grpc.ChannelCredentials:
    try:
        return grpc.ssl_channel_credentials(Path(authority).read_bytes() if authority else None)
    except OSError as error:
        raise InvalidInput(f"cannot read the certificate authority: {error}") from None


class _Bearer(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    def __init__(self, token: str) -> None:
        self._metadata = [("authorization", f"Bearer {token}")]

    def _intercept(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        return continuation(client_call_details._replace(metadata=self._metadata), request)

    intercept_unary_unary = intercept_unary_stream = _intercept
    intercept_stream_unary = intercept_stream_stream = _intercept  # type: ignore[assignment]
