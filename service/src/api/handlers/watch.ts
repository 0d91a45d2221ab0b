import * as pb from "@weir/sdk/proto";
import type { Call } from "../route.js";
import { namespaceOf, readRef, validate } from "../validate.js";
import { eventView } from "../views/event-view.js";
import { MESSAGE_BYTES, takeMessage, weigh } from "./messages.js";
import { readRun, type Services, statusView } from "./services.js";

export async function* watchRun(
  services: Services,
  request: pb.WatchRunRequest,
  call: Call,
): AsyncGenerator<pb.WatchRunResponse> {
  validate(pb.WatchRunRequestSchema, request);
  const { runtime, admission } = services;
  const ref = readRef(namespaceOf(call), request.run);
  const $typeName = "weir.v1.WatchRunResponse";
  const { bytes } = (await readRun(services, call, ref)).run.state;
  // Besides the run, a watcher that does not read holds a page of events and a message, each about as large.
  const leave = admission.followers.of(namespaceOf(call)).enter(1, 3 * bytes);
  const follower = runtime.followers.open(ref.address, call.cancellation, false);
  try {
    for await (const update of runtime.history.watch(ref, Number(request.afterSequence), follower)) {
      const unsent = update.entries.map(eventView);
      const run = update.run && (await statusView(services, update.run, update.run.end !== undefined));
      let events = takeMessage(unsent, weigh);
      while (unsent.length > 0 || (run && events.length > 0 && weigh(events) + weigh(run) > MESSAGE_BYTES)) {
        yield { $typeName, events };
        events = takeMessage(unsent, weigh);
      }
      yield { $typeName, events, run };
    }
  } finally {
    follower.close();
    leave();
  }
}
