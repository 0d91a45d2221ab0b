import { fromBinary } from "@bufbuild/protobuf";
import { InterceptingCall, type Interceptor } from "@grpc/grpc-js";
import { Weir } from "@weir/sdk";
import { WorkRequestSchema, type WorkResponse } from "@weir/sdk/proto";
import { logAccepted, stampsIn } from "./worker-log.js";
import { WORKLOADS } from "./workloads.js";

/** The SDK does not tell a handler that its result is durable, so this reads it off the stream. */
const overhearResults: Interceptor = (options, nextCall) => {
  const stampsById = new Map<bigint, string[]>();
  return new InterceptingCall(nextCall(options), {
    sendMessage(message: Uint8Array, next): void {
      if (options.method_definition.requestStream) {
        const { id, results } = fromBinary(WorkRequestSchema, message);
        const outputs = results.flatMap(({ outcome }) =>
          outcome.case === "outputJson" ? outcome.value : [],
        );
        stampsById.set(id, outputs.flatMap(stampsIn));
      }
      next(message);
    },
    start: (metadata, _listener, next) =>
      next(metadata, {
        onReceiveMessage(response: Partial<WorkResponse> | null, pass): void {
          const ids = response?.ackedIds ?? [];
          logAccepted(ids.flatMap((id) => stampsById.get(id) ?? []));
          for (const id of ids) stampsById.delete(id);
          pass(response);
        },
      }),
  });
};

new Weir({ channelOptions: { interceptors: [overhearResults] } }).worker({
  id: process.env.CHAOS_WORKER,
  queue: process.env.CHAOS_QUEUE,
  workflows: WORKLOADS.map(({ workflow }) => workflow),
  concurrency: 128,
});
