import type * as pb from "@weir/sdk/proto";
import { WorkflowService } from "@weir/sdk/proto";
import { invalid } from "../../engine/support/errors.js";
import { Cancellation } from "../../runtime/replica.js";
import { toCallError } from "../errors.js";
import { type Call, onceSent } from "../route.js";
import type { RpcCall } from "../rpc-call.js";
import { takeMessage, weigh } from "./messages.js";
import type { Services } from "./services.js";

const MAX_CALLS = 1000;

interface Unsent {
  readonly answer: pb.BatchAnswer;
  readonly bytes: number;
  /** What the call knows as `closed`. It frees the room that a large answer holds. */
  readonly sent: Cancellation;
}

async function answerOf(
  services: Services,
  { call: one }: pb.BatchCall,
  call: Call,
): Promise<pb.BatchAnswer["answer"]> {
  try {
    if (!one.case) throw invalid("call", "must be one of dispatch, signal and get_run");
    const value = await services.invoke(WorkflowService.method[one.case], one.value, call);
    return { case: one.case, value } as pb.BatchAnswer["answer"];
  } catch (error) {
    return { case: "error", value: toCallError(error, services.runtime.context.log) };
  }
}

/** Empties the list, and says how many it held. */
function free(answers: Unsent[]): number {
  for (const { sent } of answers) sent.cancel();
  return answers.splice(0).length;
}

export async function* batch(
  services: Services,
  request: pb.BatchRequest,
  call: RpcCall,
): AsyncGenerator<pb.BatchResponse> {
  const { calls } = request;
  if (calls.length > MAX_CALLS)
    throw invalid("calls", `must contain no more than ${String(MAX_CALLS)} items`);
  const { host } = services.runtime.context;
  const { cancellation, actor, caller, traceparent } = call;
  const shared = { header: call.header.bind(call), cancellation, actor, caller, traceparent, batch: request };
  const unsent: Unsent[] = [];
  let sending: Unsent[] = [];
  let wake: (() => void) | undefined;
  let over = false;

  calls.forEach((one, index) => {
    const sent = new Cancellation();
    void answerOf(services, one, { ...shared, closed: sent }).then((answer) => {
      if (over) return sent.cancel();
      const count = unsent.push({
        answer: { $typeName: "weir.v1.BatchAnswer", index, answer },
        bytes: weigh(answer),
        sent,
      });
      // Deferred, so that all the answers that one commit brings share a message.
      if (count === 1 && wake) host.defer(wake);
    });
  });
  try {
    for (let left = calls.length; left > 0; left -= free(sending)) {
      if (unsent.length === 0) await new Promise<void>((resolve) => (wake = resolve));
      sending = takeMessage(unsent, ({ bytes }) => bytes);
      yield { $typeName: "weir.v1.BatchResponse", answers: sending.map(({ answer }) => answer) };
    }
  } finally {
    over = true;
    free(unsent);
    onceSent(call, () => free(sending));
  }
}
