# Run from the repository's root. No `clean`: the output folder also holds the SDK.
version: v2
inputs:
  - directory: proto
    paths: [proto/weir]
    # Only the service validates. A copy of buf.validate would clash with an application's own.
    exclude_types: [buf.validate.field, buf.validate.oneof]
plugins:
  - local: [sdk-python/dist/venv/bin/python, sdk-python/tools/protoc_plugin.py]
    out: sdk-python/src
  - local: sdk-python/dist/venv/bin/protoc-gen-mypy
    out: sdk-python/src
    opt: quiet
  - local: sdk-python/dist/venv/bin/protoc-gen-mypy_grpc
    out: sdk-python/src
    opt: quiet
