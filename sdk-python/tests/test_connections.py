"""Names, certificates, tokens and connections that end."""

import asyncio
import ipaddress
import struct
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import Any

import grpc
import pytest
from grpc import StatusCode
from script import Script, scripted, serving

from weir import AsyncWeir, Run, RunEvent, RunStatus, WeirError
from weir.v1 import workflow_service_pb2 as pb

DONE = Run(status=RunStatus.RUN_STATUS_COMPLETED, state_json="{}", sequence=2)
ONCE = timedelta()


@asynccontextmanager
async def answering(script: Script) -> AsyncIterator[None]:
    """Answers every call with a run whose id is the server's address."""

    async def answer() -> None:
        while True:
            await script.expect("GetRun", pb.GetRunResponse(run=Run(id=script.address)))

    task = asyncio.create_task(answer())
    yield
    task.cancel()


class NameServer(asyncio.DatagramProtocol):
    """Gives `hosts` as the IPv4 addresses of any name."""

    def __init__(self) -> None:
        self.hosts = ["127.0.0.1"]

    async def name_for(self, port: int) -> str:
        loop = asyncio.get_running_loop()
        self.socket, _ = await loop.create_datagram_endpoint(lambda: self, local_addr=("127.0.0.1", 0))
        return f"dns://127.0.0.1:{self.socket.get_extra_info('sockname')[1]}/weir.test.:{port}"

    def datagram_received(self, query: bytes, sender: Any) -> None:
        question = query[12 : query.index(0, 12) + 5]
        hosts = self.hosts if question[-4:-2] == b"\0\1" else []
        records = [struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4) + ipaddress.ip_address(h).packed for h in hosts]
        head = query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
        self.socket.sendto(head + question + b"".join(records), sender)


def port_of(script: Script) -> int:
    return int(script.address.rpartition(":")[2])


def test_calls_follow_a_name_that_moves() -> None:
    async def check() -> None:
        names = NameServer()
        async with serving() as old, answering(old):
            weir = AsyncWeir(await names.name_for(port_of(old)), retry_for=timedelta(seconds=15))
            assert (await weir.run("a").status()).id == old.address
            names.hosts = ["127.0.0.2"]
        async with serving("127.0.0.2", port_of(old)) as new, answering(new), weir:
            assert (await weir.run("a").status()).id == new.address

    asyncio.run(check())


def test_a_replica_that_is_added_behind_a_name_gets_calls() -> None:
    async def check() -> None:
        names = NameServer()
        async with (
            asyncio.timeout(15),
            serving(max_connection_age_ms=300) as old,
            serving("127.0.0.2", port_of(old)) as new,
            answering(old),
            answering(new),
            AsyncWeir(await names.name_for(port_of(old))) as weir,
        ):
            assert (await weir.run("a").status()).id == old.address
            names.hosts.append("127.0.0.2")
            while (await weir.run("a").status()).id != new.address:
                pass

    asyncio.run(check())


def test_connections_that_reach_their_age_fail_no_call() -> None:
    async def check() -> None:
        async with (
            serving(max_connection_age_ms=10) as script,
            answering(script),
            AsyncWeir(script.address, retry_for=ONCE) as weir,
        ):
            for _ in range(1500):
                assert (await weir.run("a").status()).id == script.address

    asyncio.run(check())


@scripted
async def test_any_address_may_be_a_list(_: AsyncWeir, script: Script) -> None:
    async with serving() as other, answering(script), answering(other):
        both = f"{script.address}, {other.address}"
        for address in (both, [both]):
            async with AsyncWeir(address, retry_for=ONCE) as weir:
                assert {(await weir.run("a").status()).id for _ in range(2)} == {
                    script.address,
                    other.address,
                }


def test_tls_to_an_ip_address_trusts_the_systems_authorities(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "config").write_text(
        "[req]\ndistinguished_name=name\nx509_extensions=more\nprompt=no\n[name]\nCN=test\n"
        "[more]\nbasicConstraints=CA:TRUE\nsubjectAltName=IP:127.0.0.1\n"
    )
    words = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key -out cert -config config"
    subprocess.run(words.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = grpc.ssl_server_credentials([((tmp_path / "key").read_bytes(), (tmp_path / "cert").read_bytes())])

    async def call() -> None:
        async with (
            serving(tls=tls) as script,
            answering(script),
            AsyncWeir(script.address, tls=True, retry_for=ONCE) as weir,
        ):
            await weir.run("a").status()

    with pytest.raises(WeirError, match="CERTIFICATE_VERIFY_FAILED"):
        asyncio.run(call())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    asyncio.run(call())


@pytest.mark.parametrize("method", ["watch", "events"])
@pytest.mark.parametrize("leaves_at_once", [False, True])
def test_a_finished_watch_is_not_reset(method: str, leaves_at_once: bool) -> None:
    async def check(weir: AsyncWeir, script: Script) -> None:
        last = pb.WatchRunResponse(run=DONE, events=[RunEvent(sequence=2)])
        updates = getattr(weir.run("a"), method)()
        await asyncio.gather(anext(updates), script.expect("WatchRun", [last, 0.2]))
        with suppress(StopAsyncIteration):
            await (updates.aclose() if leaves_at_once else anext(updates))
        assert await script.endings.get() == "closed"

    scripted(check)()


@scripted
async def test_waits_outlive_tokens_that_expire(_: AsyncWeir, script: Script) -> None:
    tokens = count()
    async with AsyncWeir(script.address, token=lambda: str(next(tokens)), retry_for=ONCE) as weir:

        async def expire_twice() -> None:
            await script.expect("GetRun", StatusCode.UNAUTHENTICATED)
            held = await script.calls.get()
            await asyncio.sleep(1.1)
            held[2].set_result(StatusCode.UNAUTHENTICATED)
            await script.expect("GetRun", pb.GetRunResponse(run=DONE))

        assert (await asyncio.gather(weir.run("a").result(), expire_twice()))[0] == {}
        assert script.headers["authorization"] == "Bearer 2"

        async def watch() -> list[int]:
            return [event.sequence async for event in weir.run("a").events()]

        async def expire_a_watch() -> None:
            first = pb.WatchRunResponse(events=[RunEvent(sequence=1)])
            await script.expect("WatchRun", [first, StatusCode.UNAUTHENTICATED])
            last = pb.WatchRunResponse(run=DONE, events=[RunEvent(sequence=2)])
            assert (await script.expect("WatchRun", last)).after_sequence == 1

        assert (await asyncio.gather(watch(), expire_a_watch()))[0] == [1, 2]


@pytest.mark.parametrize(("token", "attempts"), [("wrong", 1), (lambda: "wrong", 2)])
def test_a_wrong_token_is_not_tried_for_long(token: Any, attempts: int) -> None:
    async def check(_: AsyncWeir, script: Script) -> None:
        async with AsyncWeir(script.address, token=token) as weir:
            result = asyncio.create_task(weir.run("a").result())
            for _attempt in range(attempts):
                await script.expect("GetRun", StatusCode.UNAUTHENTICATED)
            with pytest.raises(WeirError, match="scripted"):
                await result

    scripted(check)()


@scripted
async def test_calls_with_different_tokens_share_no_request(_: AsyncWeir, script: Script) -> None:
    tenant: ContextVar[str] = ContextVar("tenant")
    async with AsyncWeir(script.address, token=tenant.get) as weir, answering(script):

        async def call(name: str) -> None:
            tenant.set(name)
            await weir.run(name).status()

        async with asyncio.timeout(10):
            await asyncio.gather(call("a"), call("b"))
