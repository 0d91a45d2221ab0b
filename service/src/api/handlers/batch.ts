import type * as pb from "@weir/sdk/proto";
import { invalid } from "../../engine/errors.js";
import { toCallError } from "../errors.js";
import type { Call } from "../route.js";
import { namespaceOf } from "../validate.js";
import { dispatch } from "./dispatch.js";
import { takeMessage, weigh } from "./messages.js";
import { getRun, signal } from "./run-calls.js";
import type { Services } from "./services.js";

const MAX_CALLS = 1000;

interface Unsent {
  readonly answer: pb.BatchAnswer;
  readonly bytes: number;
  readonly leave?: () => void;
}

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
  const { host, log } = services.runtime.context;
  const { followers } = services.admission;
  const unsent: Unsent[] = [];
  let wake: (() => void) | undefined;
  let over = false;

  /** A read has had no effect, so it can still be refused if its caller is slow to take large answers. */
  function keep(index: number, answer: pb.BatchAnswer["answer"]): Unsent {
    const kept = {
      answer: { $typeName: "weir.v1.BatchAnswer", index, answer },
      bytes: weigh(answer),
    } as const;
    if (answer.case !== "getRun") return kept;
    const namespace = namespaceOf(call);
    return followers.hasRoom(namespace, 0, kept.bytes)
      ? { ...kept, leave: followers.enter(0, kept.bytes, namespace) }
      : keep(index, { case: "error", value: toCallError(followers.refusal, log) });
  }

  calls.forEach((one, index) => {
    void answerOf(services, one, call).then((answer) => {
      // Deferred, so that all the answers that one commit brings share a message.
      if (!over && unsent.push(keep(index, answer)) === 1 && wake) host.defer(wake);
    });
  });
  try {
    for (let left = calls.length; left > 0;) {
      if (unsent.length === 0) await new Promise<void>((resolve) => (wake = resolve));
      const sent = takeMessage(unsent, ({ bytes }) => bytes);
      for (const { leave } of sent) leave?.();
      left -= sent.length;
      yield { $typeName: "weir.v1.BatchResponse", answers: sent.map(({ answer }) => answer) };
    }
  } finally {
    over = true;
    for (const { leave } of unsent) leave?.();
  }
}
