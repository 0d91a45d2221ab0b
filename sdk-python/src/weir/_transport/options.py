import os
import re
import ssl
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypedDict

import grpc

from weir._errors import check_keys, invalid
from weir._messages import seconds

Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True, kw_only=True)
class Tls:
    """Certificates and the key are PEM. Without `ca`, the system's authorities are trusted."""

    ca: bytes | None = None
    cert: bytes | None = None
    key: bytes | None = field(default=None, repr=False)


class ClientOptions(TypedDict, total=False):
    namespace: str | None
    tls: Tls | bool
    token: str | Callable[[], str] | None
    traceparent: Callable[[], str | None] | None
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
    # This is in fact how long connecting may take. An address that a name has left may never answer.
    "grpc.min_reconnect_backoff_ms": 5000,
    # A name is looked up again when a connection ends, but by default only once in 30 s.
    "grpc.dns_min_time_between_resolutions_ms": 500,
    # One answer to a batch can hold many states.
    "grpc.max_receive_message_length": -1,
    "grpc.lb_policy_name": "round_robin",
    # With no policy from DNS, gRPC repeats only a call that no server has seen, as one that crossed a GOAWAY.
    "grpc.enable_retries": 1,
    "grpc.service_config_disable_resolution": 1,
    # Channels would otherwise share connections throughout the process, and with its parent after a fork.
    "grpc.use_local_subchannel_pool": 1,
    # A proxy that was set up for the web would also be asked for loopback and cluster addresses.
    "grpc.enable_http_proxy": 0,
}

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]+)?")


class Settings:
    """A client's options, checked, and completed from the environment and the defaults."""

    def __init__(self, address: str | Sequence[str] | None, options: ClientOptions) -> None:
        check_keys(options, ClientOptions.__annotations__)
        self.addresses = _parse_addresses(address)
        self.retry_for_s = seconds(options.get("retry_for", timedelta(minutes=2)))
        self.attempt_timeout_s = seconds(options.get("attempt_timeout", timedelta(seconds=15)))
        self.watch_silence_s = seconds(options.get("watch_silence", timedelta(seconds=35)))
        self.channel_options = list({**CHANNEL_OPTIONS, **options.get("channel_options", {})}.items())
        self.current_trace = options.get("traceparent")
        if not (self.current_trace is None or callable(self.current_trace)):
            raise invalid(
                "the client's traceparent must be a function; a fixed one is an option of a dispatch"
            )
        self._tls = options.get("tls")
        headers = [_header(*each) for each in options.get("metadata", {}).items()]
        if namespace := options.get("namespace") or os.environ.get("WEIR_NAMESPACE"):
            headers.append(_header("weir-namespace", namespace))
        token = options.get("token") or os.environ.get("WEIR_TOKEN", "").strip()
        self.token_function = token if callable(token) else None
        if token and not callable(token):
            headers.append(_bearer(token))
        self._headers = tuple(headers)

    def headers(self, traceparent: str | None = None) -> Headers:
        """Those of one attempt. Call it in the caller's context, on which the token may depend."""
        headers = self._headers
        if self.token_function:
            headers += (_bearer(self.token_function()),)
        if traceparent:
            if not _TRACEPARENT.fullmatch(traceparent):
                raise invalid(f"traceparent is not a W3C trace context: {traceparent!r}")
            headers += (("traceparent", traceparent),)
        return headers

    def credentials(self) -> grpc.ChannelCredentials | None:
        if not self._tls:
            return None
        pem = Tls() if self._tls is True else self._tls
        return grpc.ssl_channel_credentials(pem.ca or _system_authorities(), pem.key, pem.cert)


def _system_authorities() -> bytes | None:
    """None, on a system that has none, leaves gRPC to the list that it was built with."""
    certificates = ssl.create_default_context().get_ca_certs(binary_form=True)
    return "".join(map(ssl.DER_cert_to_PEM_cert, certificates)).encode() or None


def _parse_addresses(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        given = os.environ.get("WEIR_ADDRESS") or "127.0.0.1:7400"
    lists = [given] if isinstance(given, str) else given
    addresses = [address.strip() for each in lists for address in each.split(",")]
    for address in addresses or [""]:
        if not address or re.match(r"(http|grpc)s?://", address):
            raise invalid(f"an address is the host:port of the gRPC port, not {address!r}")
    return addresses


def _bearer(token: object) -> tuple[str, str]:
    if not isinstance(token, str):
        raise invalid(f"a token must be a string, not a {type(token).__name__}")
    return _header("authorization", f"Bearer {token.strip()}")


def _header(name: str, value: str) -> tuple[str, str]:
    # The value stays out of the message, since it may be a secret.
    if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
        raise invalid(f"header {name!r} has an invalid name, or a value that is not printable ASCII")
    return name.lower(), value
