# Run from the repository's root. tools/go.mod pins the plugins.
version: v2
clean: true
inputs:
  - directory: proto
    paths: [proto/weir]
    # Only the service validates, so applications need not depend on buf.validate.
    exclude_types: [buf.validate.field, buf.validate.oneof]
plugins:
  - local: [go, -C, sdk-go/tools, tool, protoc-gen-go]
    out: sdk-go/gen
    opt: paths=source_relative
  - local: [go, -C, sdk-go/tools, tool, protoc-gen-go-grpc]
    out: sdk-go/gen
    opt: paths=source_relative
