"""Offers buf the generators that grpcio-tools has only as built-ins of its protoc."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.compiler.plugin_pb2 import CodeGeneratorRequest, CodeGeneratorResponse
from google.protobuf.descriptor_pb2 import FileDescriptorSet

request = CodeGeneratorRequest.FromString(sys.stdin.buffer.read())
response = CodeGeneratorResponse(supported_features=CodeGeneratorResponse.FEATURE_PROTO3_OPTIONAL)
with TemporaryDirectory() as folder:
    Path(folder, "set").write_bytes(FileDescriptorSet(file=request.proto_file).SerializeToString())
    flags = ["--descriptor_set_in=set", "--python_out=.", "--grpc_python_out=."]
    protoc = [sys.executable, "-m", "grpc_tools.protoc"]
    subprocess.run([*protoc, *flags, *request.file_to_generate], cwd=folder, check=True)
    for path in sorted(Path(folder).rglob("*.py")):
        response.file.add(name=path.relative_to(folder).as_posix(), content=path.read_text("utf-8"))
response.file.add(name="weir/v1/__init__.py", content='"""The generated messages and stubs."""\n')
sys.stdout.buffer.write(response.SerializeToString())
