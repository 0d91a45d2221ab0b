import type * as pb from "@weir/sdk/proto";
import { invalid } from "../../engine/errors.js";
import { toCallError } from "../errors.js";
import type { Call } from "../route.js";
import { dispatch } from "./dispatch.js";
import { takeMessage, weigh } from "./messages.js";
import { getRun, signal } from "./run-calls.js";
import type { Services } from "./services.js";

const MAX_CALLS = 1000;

async function answerOf(
  services: Services,
  { call: one }: pb.BatchCall,
  call: Call,
): Promise<pb.BatchAnswer["answer"]> {
  try {
    switch (one.case) {
      case "dispatch":
        return { case: one.case, value: await dispatch(services, one.value, call) };
      case "signal":
        return { case: one.case, value: await signal(services, one.value, call) };
      case "getRun":
        return { case: one.case, value: await getRun(services, one.value, call) };
      default:
        throw invalid("call", "must be one of dispatch, signal and get_run");
    }
  } catch (error) {
    return { case: "error", value: toCallError(error, services.runtime.context.log) };
  }
}

export async function* batch(
  services: Services,
  { calls }: pb.BatchRequest,
  call: Call,
): AsyncGenerator<pb.BatchResponse> {
  if (calls.length > MAX_CALLS)
    throw invalid("calls", `must contain no more than ${String(MAX_CALLS)} items`);
  const { host } = services.runtime.context;
  const unsent: pb.BatchAnswer[] = [];
  let wake: (() => void) | undefined;
  calls.forEach((one, index) => {
    void answerOf(services, one, call).then((answer) => {
      // Deferred, so that all the answers that one commit brings share a message.
      if (unsent.push({ $typeName: "weir.v1.BatchAnswer", index, answer }) === 1 && wake) host.defer(wake);
    });
  });
  for (let left = calls.length; left > 0;) {
    if (unsent.length === 0) await new Promise<void>((resolve) => (wake = resolve));
    const answers = takeMessage(unsent, weigh);
    left -= answers.length;
    yield { $typeName: "weir.v1.BatchResponse", answers };
  }
}
