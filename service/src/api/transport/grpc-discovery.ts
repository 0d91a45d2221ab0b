import { fromBinary, toBinary, type DescFile, type DescService } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema, type FileDescriptorProto } from "@bufbuild/protobuf/wkt";
import type { Server } from "@grpc/grpc-js";
import { ReflectionService } from "@grpc/reflection";
import { HealthImplementation, service as healthService } from "grpc-health-check";

const HEALTH_POLL_MS = 250;

/** Describes the services from their generated descriptors, so no .proto file of Weir's is read. */
export function addReflection(server: Server, services: DescService[]): void {
  const files = new Set<DescFile>(services.map((service) => service.file));
  for (const file of files) for (const dependency of file.dependencies) files.add(dependency);
  const protos = [...[...files].map(({ proto }) => proto), ...healthFiles()];
  const fileDescriptorProtos = protos.map((proto) => Buffer.from(toBinary(FileDescriptorProtoSchema, proto)));
  new ReflectionService({
    weir: { format: "Protocol Buffer 3 DescriptorProto", type: {}, fileDescriptorProtos },
  }).addToServer(server);
}

/** The library's description of the health service misnames its map entries, and grpcurl would refuse it. */
function healthFiles(): FileDescriptorProto[] {
  const encoded = healthService.Check?.requestType.fileDescriptorProtos ?? [];
  const files = encoded.map((bytes) => fromBinary(FileDescriptorProtoSchema, bytes));
  for (const message of files.flatMap((file) => file.messageType)) {
    for (const entry of message.nestedType) {
      if (!entry.options?.mapEntry || entry.name.endsWith("Entry")) continue;
      for (const field of message.field) if (field.typeName === entry.name) field.typeName += "Entry";
      entry.name += "Entry";
    }
  }
  return files;
}

/** Keeps the standard health service in step with `ready`. Returns the function that turns it off for good. */
export function addHealth(server: Server, services: DescService[], ready: () => boolean): () => void {
  const health = new HealthImplementation();
  let reported: boolean | undefined;
  function report(serving: boolean): void {
    if (serving === reported) return;
    reported = serving;
    for (const name of ["", ...services.map((service) => service.typeName)]) {
      health.setStatus(name, serving ? "SERVING" : "NOT_SERVING");
    }
  }
  report(ready());
  health.addToServer(server);
  const timer = setInterval(() => report(ready()), HEALTH_POLL_MS).unref();
  return () => {
    clearInterval(timer);
    report(false);
  };
}
