import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { anyPack, AnySchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { Metadata, type StatusObject } from "@grpc/grpc-js";

// Clients commonly refuse trailers above 8 KiB, and percent-encoding can triple the message.
const MAX_MESSAGE_BYTES = 1500;

export function toGrpcStatus(reason: unknown): StatusObject {
  const error = ConnectError.from(reason, Code.Internal);
  // Going through UTF-8 also replaces lone surrogates, on which grpc-js would throw.
  const message = Buffer.from(error.rawMessage).toString("utf8", 0, MAX_MESSAGE_BYTES);
  const metadata = new Metadata();
  if (error.details.length > 0) metadata.set("grpc-status-details-bin", richStatus(error, message));
  return { code: error.code.valueOf(), details: message, metadata };
}

/** A google.rpc.Status, whose three fields do not justify generating it. */
function richStatus(error: ConnectError, message: string): Buffer {
  const writer = new BinaryWriter();
  writer.tag(1, WireType.Varint).int32(error.code);
  writer.tag(2, WireType.LengthDelimited).string(message);
  for (const detail of error.details) {
    const any =
      "desc" in detail
        ? anyPack(detail.desc, create(detail.desc, detail.value))
        : create(AnySchema, { typeUrl: `type.googleapis.com/${detail.type}`, value: detail.value });
    writer.tag(3, WireType.LengthDelimited).bytes(toBinary(AnySchema, any));
  }
  return Buffer.from(writer.finish());
}
