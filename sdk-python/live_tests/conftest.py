import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from subprocess import PIPE, Popen

import pytest
from provider import Provider, Script

from weir import Weir


@pytest.fixture
def weir() -> Iterator[Weir]:
    # Without the variable, a client would take whatever service is at the default address.
    with Weir(os.environ["WEIR_ADDRESS"]) as client:
        yield client


@pytest.fixture
def provide(monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[[Script], Provider]]:
    """Starts a provider, and points this process and its children at it."""
    with ExitStack() as stack:

        def start(script: Script) -> Provider:
            provider = stack.enter_context(Provider(script))
            stack.callback(provider.shutdown)
            monkeypatch.setenv("OPENAI_BASE_URL", provider.base_url)
            monkeypatch.setenv("OPENAI_API_KEY", "none")
            monkeypatch.setenv("OPENAI_MODEL", "scripted")
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            return provider

        yield start


@pytest.fixture
def launch() -> Iterator[Callable[..., Popen[bytes]]]:
    """Starts a Python program, and waits for its first line."""
    with ExitStack() as stack:

        def start(*arguments: str) -> Popen[bytes]:
            process = stack.enter_context(Popen([sys.executable, *arguments], stdout=PIPE))
            stack.callback(process.kill)
            assert process.stdout
            assert process.stdout.readline()
            return process

        yield start
