from dataclasses import dataclass

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from weir._errors import invalid
from weir.v1 import admin_service_pb2, monitor_service_pb2, worker_service_pb2, workflow_service_pb2


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    path: str
    request: type[Message]
    response: type[Message]
    kind: str
    """The name of the method of a gRPC channel that makes such calls, such as "unary_stream"."""


def _side(streams: bool) -> str:
    return "stream" if streams else "unary"


# Every method of the contract has a request type of its own, so a request says where it goes.
_METHODS = {
    GetMessageClass(method.input_type): Method(
        method.name,
        f"/{service.full_name}/{method.name}",
        GetMessageClass(method.input_type),
        GetMessageClass(method.output_type),
        f"{_side(method.client_streaming)}_{_side(method.server_streaming)}",
    )
    for module in (admin_service_pb2, monitor_service_pb2, worker_service_pb2, workflow_service_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


def method_for(request: type[Message], kind: str) -> Method:
    method = _METHODS.get(request)
    if method is None:
        raise invalid(f"a call takes a request message of weir.v1, not a {request.__name__}")
    if method.kind != kind:
        ways = {"unary_unary": "call()", "unary_stream": "stream()", "stream_unary": "artifacts.write()"}
        way = ways.get(method.kind, "a worker")
        raise invalid(f"{method.name} is made with {way}")
    return method
