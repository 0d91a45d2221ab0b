import { fromBinary } from "@bufbuild/protobuf";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import { AnySchema, anyUnpack } from "@bufbuild/protobuf/wkt";
import { type ServiceError, status } from "@grpc/grpc-js";
import { decodeBreach } from "../budget.js";
import { BudgetExceededError, type ErrorCode, WeirError } from "../errors.js";
import * as pb from "../proto.js";

/** The number of `google.rpc.Status.details`. */
const DETAILS_FIELD = 3;

/** How grpc-js reports a stream that was reset under it, or whose connection was ending as it began. */
const STREAM_LOST = /RST_STREAM|Failed to start HTTP\/2 stream/;

/** How grpc-js reports a server that answers in HTTP/1.1, without TLS and with it. */
const NOT_HTTP2 = /No connection established.*(Protocol error|no application protocol)/s;
const WRONG_PORT = "this port does not speak gRPC; is it Weir's HTTP port, in place of its gRPC port?";

export function callError(code: number, message: string, budget?: pb.BudgetExceeded): WeirError {
  if (budget) return new BudgetExceededError(message, decodeBreach(budget));
  return new WeirError((status[code] ?? "unknown").toLowerCase() as ErrorCode, message);
}

export function fromGrpcError({ code, details, metadata }: ServiceError): WeirError {
  if (code === status.CANCELLED || (code === status.INTERNAL && STREAM_LOST.test(details))) {
    return new WeirError("unavailable", details);
  }
  if (code === status.UNAVAILABLE && NOT_HTTP2.test(details)) {
    return new WeirError("unavailable", `${WRONG_PORT} ${details}`);
  }
  const [richStatus] = metadata.get("grpc-status-details-bin");
  return callError(code, details, typeof richStatus === "object" ? findBudget(richStatus) : undefined);
}

function findBudget(richStatus: Uint8Array): pb.BudgetExceeded | undefined {
  const reader = new BinaryReader(richStatus);
  try {
    while (reader.pos < reader.len) {
      const [field, wireType] = reader.tag();
      if (field !== DETAILS_FIELD) {
        reader.skip(wireType, field);
        continue;
      }
      const budget = anyUnpack(fromBinary(AnySchema, reader.bytes()), pb.BudgetExceededSchema);
      if (budget) return budget;
    }
  } catch {
    // Garbled details must not hide the code and the message.
  }
  return undefined;
}

/** Whether the same call may succeed later. It may also have taken effect already. */
export function isTransient(error: unknown): error is WeirError {
  return (
    error instanceof WeirError &&
    (error.code === "unavailable" ||
      error.code === "resource_exhausted" ||
      error.code === "deadline_exceeded")
  );
}
