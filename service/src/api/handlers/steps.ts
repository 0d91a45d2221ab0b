import type * as pb from "@weir/sdk/proto";
import { CallStep, standingOf } from "../../engine/commands/call-step.js";
import { handlersOf, keyIn, stepId } from "../../engine/model/progress/handlers.js";
import { costLeftOf } from "../../engine/permits/memberships.js";
import { invalid, Refusal } from "../../engine/support/errors.js";
import { addressOf } from "../../engine/support/ids.js";
import { type Revision, sleep, type StepReply } from "../../runtime/replica.js";
import { sendingBytes } from "../admission.js";
import { onceSent } from "../route.js";
import { RpcCall } from "../rpc-call.js";
import { replyView, storedStepView } from "../views/step-view.js";
import { MESSAGE_BYTES } from "./messages.js";
import { Services } from "./services.js";
import { bytesOfCall, readAction } from "./step-actions.js";
import { readToken } from "./worker-messages.js";

const HOLD_MS = 10_000;
/** A call that finds no room to be held is answered after this long, so that its worker does not ask in a tight loop. */
const UNHELD_MS = 1000;

/** A call that is durable. One that is held has yet to find its reply. */
interface Called {
  readonly reply: StepReply;
  readonly held?: Promise<StepReply>;
}

function replyOf(id: bigint, command: CallStep, revision: Revision | undefined): StepReply {
  const { item, key, action } = command;
  if (!revision) return { id, key, standing: "stale" };
  const { run } = revision;
  const standing = standingOf(run, command);
  const stored =
    standing === "done" && action.kind !== "write"
      ? handlersOf(run).stored.get(stepId(item, key))
      : undefined;
  const sent = action.kind === "end" ? action.outcome : undefined;
  const isAsSent = sent && !stored?.outcome.failure && stored?.outcome.output === sent.output;
  return {
    id,
    key,
    standing,
    stored: isAsSent ? undefined : stored,
    costLeft: costLeftOf(run),
    paused: run.paused,
  };
}

/** Follows the run until the step stands otherwise. Like any call that waits, it holds nothing of the run meanwhile. */
function hold(
  { runtime, admission }: Services,
  call: RpcCall,
  command: CallStep,
  first: StepReply,
  seen: Revision,
): Promise<StepReply> {
  const place = admission.followers.of(call).tryEnter();
  if (!place) return sleep(runtime.context.host, UNHELD_MS).then(() => first);
  const follower = runtime.followers.open(addressOf(seen.run.id), call.cancellation, false);
  follower.saw(seen);
  return follower
    .until(({ run }) => standingOf(run, command) !== first.standing || run.paused !== first.paused, HOLD_MS)
    .then(
      (revision) => (revision ? replyOf(first.id, command, revision) : first),
      () => first,
    )
    .finally(() => {
      follower.close();
      place.leave();
    });
}

/** One bad call must not end a stream that carries a whole worker's tasks, so it is refused in its reply. */
export async function takeStepCall(services: Services, call: RpcCall, given: pb.StepCall): Promise<Called> {
  const { id, key } = given;
  try {
    const { runId, item, sequence } = readToken(given.token, "token");
    const reading = readAction(services, call.namespace, given);
    const action = reading instanceof Promise ? await reading : reading;
    const command = { kind: "callStep", item, sequence, key, action } as const;
    const revision = await services.runtime.workers.callStep(
      call.namespace,
      runId,
      command,
      bytesOfCall(given),
    );
    const reply = replyOf(id, command, revision);
    const isOpen = reply.standing === "queued" || reply.standing === "waiting";
    return {
      reply,
      held:
        given.hold && isOpen && revision
          ? hold(services, call, lightened(command), reply, revision)
          : undefined,
    };
  } catch (error) {
    if (!(error instanceof Refusal) || error.kind === "unavailable" || error.kind === "overloaded")
      throw error;
    return { reply: { id, key, standing: { refusal: error.message } } };
  }
}

/** Without what a wait is for, which may be large, and says nothing of where the step stands. */
function lightened(command: CallStep): CallStep {
  return command.action.kind === "wait"
    ? { ...command, action: { ...command.action, order: { kind: "sleep" } } }
    : command;
}

export async function callStep(
  services: Services,
  { call: given }: pb.CallStepRequest,
  call: RpcCall,
): Promise<pb.CallStepResponse> {
  if (!given) throw invalid("call", "value is required");
  const { reply, held } = await call.admit(bytesOfCall(given), () => takeStepCall(services, call, given));
  return { $typeName: "weir.v1.CallStepResponse", reply: replyView((await held) ?? reply) };
}

export async function listSteps(
  { runtime, admission }: Services,
  { token, afterKey }: pb.ListStepsRequest,
  call: RpcCall,
): Promise<pb.ListStepsResponse> {
  const lease = readToken(token, "token");
  const all = await call.admit(0, () =>
    runtime.workers.storedSteps(call.namespace, lease, afterKey && `${afterKey}\0`),
  );
  const steps: pb.StoredStep[] = [];
  let [bytes, more] = [0, false];
  for (const [id, step] of all ?? []) {
    if ((more = steps.length > 0 && bytes + step.bytes > MESSAGE_BYTES)) break;
    steps.push(storedStepView(keyIn(id), step));
    bytes += step.bytes;
  }
  const room = await admission.tasks.of(call).enter(0, sendingBytes(bytes));
  onceSent(call, () => room.leave());
  return { $typeName: "weir.v1.ListStepsResponse", steps, more, stale: !all };
}
