"""Errors as gRPC statuses, in both directions."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from rollout.records.errors import (
    Conflict,
    Denied,
    InvalidInput,
    NotFound,
    RolloutError,
    Unavailable,
)

ERRORS: dict[grpc.StatusCode, type[RolloutError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidInput,
    grpc.StatusCode.NOT_FOUND: NotFound,
    grpc.StatusCode.FAILED_PRECONDITION: Conflict,
    grpc.StatusCode.PERMISSION_DENIED: Denied,
    grpc.StatusCode.UNAUTHENTICATED: Denied,
    grpc.StatusCode.UNAVAILABLE: Unavailable,
}


def code_of(error: RolloutError) -> grpc.StatusCode:
    codes = (code for code, kind in ERRORS.items() if isinstance(error, kind))
    return next(codes, grpc.StatusCode.INTERNAL)


@contextmanager
def as_rollout_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise ERRORS.get(error.code(), RolloutError)(error.details()) from None
