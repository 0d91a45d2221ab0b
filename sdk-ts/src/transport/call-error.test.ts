import { expect, test } from "@jest/globals";
import { Metadata, status } from "@grpc/grpc-js";
import { fromGrpcError } from "./call-error.js";

test.each([
  ["Received RST_STREAM with code 2", "unavailable"],
  [
    "Failed to start HTTP/2 stream with error New streams cannot be created after receiving a GOAWAY",
    "unavailable",
  ],
  ["the service failed; its log has the cause", "internal"],
])("INTERNAL with %j is %s", (details, code) => {
  const error = Object.assign(new Error(details), {
    code: status.INTERNAL,
    details,
    metadata: new Metadata(),
  });
  expect(fromGrpcError(error).code).toBe(code);
});
