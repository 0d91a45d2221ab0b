import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { anyPack, AnySchema } from "@bufbuild/protobuf/wkt";
import type { ConnectError } from "@connectrpc/connect";
import { Metadata, type StatusObject } from "@grpc/grpc-js";
import { sendableError } from "./sendable-error.js";

export function toGrpcStatus(reason: unknown): StatusObject {
  const error = sendableError(reason);
  const metadata = new Metadata();
  if (error.details.length > 0) metadata.set("grpc-status-details-bin", richStatus(error));
  return { code: error.code.valueOf(), details: error.rawMessage, metadata };
}

/** A google.rpc.Status, whose three fields do not justify generating it. */
function richStatus(error: ConnectError): Buffer {
  const writer = new BinaryWriter();
  writer.tag(1, WireType.Varint).int32(error.code);
  writer.tag(2, WireType.LengthDelimited).string(error.rawMessage);
  for (const detail of error.details) {
    const any =
      "desc" in detail
        ? anyPack(detail.desc, create(detail.desc, detail.value))
        : create(AnySchema, { typeUrl: `type.googleapis.com/${detail.type}`, value: detail.value });
    writer.tag(3, WireType.LengthDelimited).bytes(toBinary(AnySchema, any));
  }
  return Buffer.from(writer.finish());
}
