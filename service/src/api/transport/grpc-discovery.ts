import { toBinary, type DescFile, type DescService } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import type { Server } from "@grpc/grpc-js";
import { ReflectionService } from "@grpc/reflection";
import { HealthImplementation, service as healthService } from "grpc-health-check";

const HEALTH_POLL_MS = 250;

/** Describes the services from their generated descriptors, so no .proto file of Weir's is read. */
export function addReflection(server: Server, services: DescService[]): void {
  const files = new Set<DescFile>(services.map((service) => service.file));
  for (const file of files) for (const dependency of file.dependencies) files.add(dependency);
  const fileDescriptorProtos = [...files].map(({ proto }) =>
    Buffer.from(toBinary(FileDescriptorProtoSchema, proto)),
  );
  new ReflectionService({
    weir: { format: "Protocol Buffer 3 DescriptorProto", type: {}, fileDescriptorProtos },
    ...(healthService.Check && { health: healthService.Check.requestType }),
  }).addToServer(server);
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
