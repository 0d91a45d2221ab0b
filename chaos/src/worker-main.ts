import { fromBinary } from "@bufbuild/protobuf";
import { InterceptingCall, type Interceptor } from "@grpc/grpc-js";
import { Weir } from "@weir/sdk";
import { ReportTasksRequestSchema, type ReportTasksResponse } from "@weir/sdk/proto";
import { logAccepted, stampsIn } from "./worker-log.js";
import { WORKLOADS } from "./workloads.js";

/** The SDK does not tell a handler whether its result was taken, so this reads it off the calls. */
const overhearReports: Interceptor = (options, nextCall) => {
  if (!options.method_definition.path.endsWith("/ReportTasks"))
    return new InterceptingCall(nextCall(options));
  let request: Uint8Array;
  return new InterceptingCall(nextCall(options), {
    sendMessage: (message: Uint8Array, next) => next((request = message)),
    start: (metadata, _listener, next) =>
      next(metadata, {
        onReceiveMessage(response: ReportTasksResponse | null, pass): void {
          const taken = fromBinary(ReportTasksRequestSchema, request).results.filter(
            ({ token }) => response && !response.staleTokens.includes(token),
          );
          logAccepted(
            taken.flatMap(({ outcome }) => (outcome.case === "outputJson" ? stampsIn(outcome.value) : [])),
          );
          pass(response);
        },
      }),
  });
};

new Weir({ channelOptions: { interceptors: [overhearReports] } }).worker({
  id: process.env.CHAOS_WORKER,
  workflows: WORKLOADS.map(({ workflow }) => workflow),
  concurrency: 128,
});
