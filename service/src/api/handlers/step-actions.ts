import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { StepAction } from "../../engine/commands/call-step.js";
import { readValue } from "../../engine/json/read.js";
import { ledgerName } from "../../engine/model/permits.js";
import { StepOutcome, WaitOrder } from "../../engine/model/progress/handlers.js";
import { compileQuorum } from "../../engine/model/quorum.js";
import { traitsOf } from "../../engine/steps/children.js";
import { CEILINGS } from "../../engine/support/ceilings.js";
import { millisOf } from "../../engine/support/duration.js";
import { clip, invalid } from "../../engine/support/errors.js";
import { exceedsBytes, trimmed } from "../../engine/support/strings.js";
import { readData, validate } from "../validate.js";
import { readTarget } from "./dispatch.js";
import { weigh } from "./messages.js";
import { Services } from "./services.js";

// Reads what a handler asks for into the engine's terms.

const CHECKED_APART = create(pb.WorkflowRefSchema, { name: "checked apart" });

function readOutcome({ outcome }: pb.StepEnd): StepOutcome | undefined {
  if (outcome.case === "outputJson")
    return { output: outcome.value && readValue(outcome.value, "end.output_json") };
  if (outcome.case !== "error") return undefined;
  const { type, message, permanent } = outcome.value;
  return { error: { type: clip(type, 256), message: clip(message, 2000), permanent } };
}

function readChunk(text: string): string {
  const chunk = readValue(text, "write.groups.chunks_json");
  if (!exceedsBytes(chunk, CEILINGS.chunkBytes)) return chunk;
  throw invalid("write.groups.chunks_json", `a chunk may take ${String(CEILINGS.chunkBytes)} bytes at most`);
}

async function readChild(services: Services, namespace: string, given: pb.ChildRun): Promise<WaitOrder> {
  const input = readData(given.inputJson || undefined, "wait.run_workflow.input");
  const plan = await services.runtime.starter.prepare(namespace, readTarget(services, given)[0]);
  return { kind: "child", child: { hash: plan.hash, input, traits: traitsOf(plan) } };
}

function readOrder({ kind }: pb.StepWait): WaitOrder {
  if (kind.case === "signal") return { kind: "signal", name: kind.value };
  if (kind.case === "ask")
    return { kind: "ask", name: kind.value.name, gateKind: kind.value.kind, prompt: kind.value.prompt };
  if (kind.case === "backoff") return { kind: "sleep", backoff: true };
  if (kind.case !== "workflows") return { kind: "sleep" };
  const { runIds, byKey } = kind.value;
  const ids = [...new Set(byKey ? runIds.map(trimmed) : runIds)];
  return { kind: "runs", ids, byKey, quorum: compileQuorum(kind.value, "wait.workflows", ids.length) };
}

function readWait(
  services: Services,
  namespace: string,
  wait: pb.StepWait,
): StepAction | Promise<StepAction> {
  const { kind, timeout } = wait;
  const isSleep = kind.case === "sleep" || kind.case === "backoff";
  if (isSleep && timeout) throw invalid("wait.timeout", "is not for a sleep");
  const after = isSleep ? kind.value.duration : timeout;
  const actionOf = (order: WaitOrder): StepAction => ({
    kind: "wait",
    order,
    afterMs: after && millisOf(after),
  });
  return kind.case === "runWorkflow"
    ? readChild(services, namespace, kind.value).then(actionOf)
    : actionOf(readOrder(wait));
}

/** A definition is checked once for all the calls that have it. */
function withoutDefinition(call: pb.StepCall): pb.StepCall {
  const wait = call.action.case === "wait" ? call.action.value : undefined;
  if (wait?.kind.case !== "runWorkflow" || wait.kind.value.target.case !== "definition") return call;
  const value = { ...wait.kind.value, target: { case: "workflow", value: CHECKED_APART } as const };
  return { ...call, action: { case: "wait", value: { ...wait, kind: { case: "runWorkflow", value } } } };
}

/** Only the start of a child takes a promise, so that other calls reach their run in the order in which they came. */
export function readAction(
  services: Services,
  namespace: string,
  call: pb.StepCall,
): StepAction | Promise<StepAction> {
  validate(pb.StepCallSchema, withoutDefinition(call));
  const { action, key } = call;
  if (action.case === "write") {
    const groups = action.value.groups.map((group) => ({
      key: group.key,
      chunks: group.chunksJson.map(readChunk),
    }));
    return { kind: "write", offset: Number(action.value.offset), groups };
  }
  if (!key || !action.case) throw invalid("key", "must not be empty");
  if (action.case === "wait") return readWait(services, namespace, action.value);
  const cost = Number(action.value.costUnits);
  if (action.case === "end")
    return {
      kind: "end",
      outcome: readOutcome(action.value),
      cost,
      attemptCost: Number(action.value.attemptCostUnits),
    };
  const { limitGroup: name, limitGroupValue: value } = action.value;
  if (value && !name) throw invalid("start.limit_group_value", "needs a limit_group");
  const ledger = name ? ledgerName({ kind: "group", name, value }) : undefined;
  return {
    kind: "start",
    cost,
    ledger,
    limited: !!ledger && !!services.runtime.sharedLimits.capsOf(namespace, ledger),
  };
}

export function bytesOfCall({ action }: pb.StepCall): number {
  if (action.case === "end")
    return action.value.outcome.case === "outputJson" ? action.value.outcome.value.length : 0;
  return action.case === "start" ? 0 : weigh(action.value);
}
