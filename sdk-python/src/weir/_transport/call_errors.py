from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from grpc import StatusCode

from weir._errors import BudgetExceededError, WeirError
from weir.v1.run_pb2 import BudgetExceeded


def from_grpc(error: grpc.RpcError) -> WeirError:
    code, message = error.code(), error.details() or ""
    # This is how gRPC reports a stream that was reset under it, as by a dying replica or a proxy.
    if code is StatusCode.CANCELLED or (code is StatusCode.INTERNAL and "RST_STREAM" in message):
        return WeirError(StatusCode.UNAVAILABLE, message)
    trailers: Any = error.trailing_metadata() or ()
    rich_status = next((value for name, value in trailers if name == "grpc-status-details-bin"), None)
    budget = BudgetExceeded()
    # Garbled details must not hide the code and the message.
    with suppress(DecodeError):
        details = Status.FromString(rich_status).details if isinstance(rich_status, bytes) else []
        if any(detail.Unpack(budget) for detail in details):
            return BudgetExceededError(message, budget)
    return WeirError(code, message)
