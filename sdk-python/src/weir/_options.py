import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypedDict

from weir._errors import invalid


@dataclass(frozen=True, kw_only=True)
class Tls:
    """Certificates and the key are PEM. Without `ca`, gRPC's usual authorities are trusted."""

    ca: bytes | None = None
    cert: bytes | None = None
    key: bytes | None = field(default=None, repr=False)


class ClientOptions(TypedDict, total=False):
    namespace: str | None
    tls: Tls | bool
    token: str | Callable[[], str] | None
    metadata: Mapping[str, str]
    retry_for: timedelta
    attempt_timeout: timedelta
    watch_silence: timedelta
    channel_options: Mapping[str, int | str]


CHANNEL_OPTIONS: dict[str, int | str] = {
    "grpc.keepalive_time_ms": 20_000,
    "grpc.keepalive_timeout_ms": 10_000,
    # The default grows to 2 minutes, which would outlast the retries.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 2000,
    # One answer to a batch can hold many states.
    "grpc.max_receive_message_length": -1,
    "grpc.lb_policy_name": "round_robin",
    "grpc.enable_retries": 0,
    # A proxy that was set up for the web would also be asked for loopback and cluster addresses.
    "grpc.enable_http_proxy": 0,
}


def check_keys(options: Mapping[str, object], known: Mapping[str, object]) -> None:
    """`**options` would otherwise swallow a misspelt name."""
    for name in options:
        if name not in known:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(known)}")


def parse_addresses(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        given = os.environ.get("WEIR_ADDRESS") or "127.0.0.1:7400"
    addresses = [each.strip() for each in (given.split(",") if isinstance(given, str) else given)]
    for address in addresses or [""]:
        if not address or re.match(r"(http|grpc)s?://", address):
            raise invalid(f"an address is the host:port of the gRPC port, not {address!r}")
    return addresses


def header(name: str, value: str) -> tuple[str, str]:
    # The value stays out of the message, since it may be a secret.
    if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
        raise invalid(f"header {name!r} has an invalid name, or a value that is not printable ASCII")
    return name.lower(), value
