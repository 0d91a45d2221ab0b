import os
from collections.abc import Iterator

import pytest

from weir import Weir


@pytest.fixture
def weir() -> Iterator[Weir]:
    # Without the variable, a client would take whatever service is at the default address.
    with Weir(os.environ["WEIR_ADDRESS"]) as client:
        yield client
