import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type RunEvent, RunEventSchema } from "@weir/sdk/proto";
import type { EventOf } from "../../engine/model/events.js";
import type { Outcome, Sighting } from "../../engine/model/progress/dependencies.js";
import { WAIT_KINDS } from "../../engine/model/progress/handlers.js";
import type { Entry } from "../../runtime/replica.js";
import { artifactView, budgetView, failureView } from "./run-view.js";
import { outcomeView } from "./step-view.js";
import { timestampIfSet, timestampOf } from "./time.js";

function idsThat(sightings: readonly Sighting[], outcome: Outcome): string[] {
  return sightings.filter((sighting) => sighting.outcome === outcome).map(({ id }) => id);
}

type Kind = MessageInitShape<typeof RunEventSchema>["kind"];

function lateKindOf({ item: itemIndex, attempt, cost, result }: EventOf<"lateResult">): Kind {
  const late = { itemIndex, costUnits: BigInt(cost), late: true };
  if (result.kind === "release") return { case: "taskReleased", value: late };
  return result.kind === "output"
    ? { case: "taskCompleted", value: { ...late, attempt, outputJson: result.json } }
    : { case: "taskFailed", value: { ...late, attempt, message: result.message, stack: result.stack } };
}

function kindOf({ event, step, timeMs }: Entry): Kind {
  switch (event.type) {
    case "runDispatched":
      return { case: event.type, value: { inputJson: event.input, budget: budgetView(event.limits) } };
    case "runCompleted":
    case "runRetried":
    case "runPaused":
    case "runResumed":
    case "stepSkipped":
      return { case: event.type, value: {} };
    case "stepTimedOut":
      return { case: event.type, value: { removedKeys: event.removed } };
    case "runFailed":
      return { case: event.type, value: { failure: failureView(event.failure, step) } };
    case "runCancelled":
      return { case: event.type, value: { reason: event.reason } };
    case "budgetChanged":
      return { case: event.type, value: { budget: budgetView(event.limits) } };
    case "stepStarted":
    case "undoStarted":
      return { case: event.type, value: { stepIndex: event.index } };
    case "stepCompleted":
      return {
        case: event.type,
        value: { mergedJson: event.merged, takenSignalSequences: event.signals?.map(BigInt) },
      };
    case "taskLeased": {
      const { item: itemIndex, attempt, worker: workerId, cost } = event;
      return {
        case: event.type,
        value: { itemIndex, attempt, workerId, reservedCostUnits: BigInt(event.reserved ?? cost) },
      };
    }
    case "taskCompleted": {
      const { item: itemIndex, attempt, output: outputJson, cost } = event;
      return { case: event.type, value: { itemIndex, attempt, outputJson, costUnits: BigInt(cost) } };
    }
    case "taskFailed": {
      const { item: itemIndex, attempt, message, stack, cost, retryAtMs } = event;
      const retryTime = timestampIfSet(retryAtMs);
      return {
        case: event.type,
        value: { itemIndex, attempt, message, stack, costUnits: BigInt(cost), retryTime },
      };
    }
    case "taskReleased": {
      const { item: itemIndex, cost, retryAtMs, suspended } = event;
      const retryTime = suspended ? undefined : timestampOf(retryAtMs);
      return { case: event.type, value: { itemIndex, costUnits: BigInt(cost), retryTime, suspended } };
    }
    case "handlerStepStarted":
      return {
        case: event.type,
        value: { itemIndex: event.item, key: event.key, reservedCostUnits: BigInt(event.cost) },
      };
    case "handlerWaitOpened": {
      const { item: itemIndex, key, order } = event;
      const prompt = order.kind === "ask" ? order.prompt : "";
      return {
        case: "handlerStepStarted",
        value: { itemIndex, key, waitType: WAIT_KINDS[order.kind].type, prompt },
      };
    }
    case "handlerStepEnded": {
      const { item: itemIndex, key, cost, outcome } = event;
      return {
        case: event.type,
        value: { itemIndex, key, costUnits: BigInt(cost), outcome: outcomeView(outcome, step) },
      };
    }
    case "handlerChildStarted":
      return { case: "workflowsStarted", value: { count: 1, runId: event.runId } };
    case "artifactWritten":
      return { case: event.type, value: { artifact: artifactView(event.artifact, timeMs) } };
    case "costReported":
    case "lateCost":
      return {
        case: "costReported",
        value: { itemIndex: event.item, attempt: event.attempt, costUnits: BigInt(event.cost) },
      };
    case "lateResult":
      return lateKindOf(event);
    case "workflowsStarted":
      return {
        case: event.type,
        value: { count: event.ids.length - (event.joined ?? 0), groupKey: event.group },
      };
    case "dependenciesChanged": {
      const completedIds = idsThat(event.sightings, "completed");
      const failedIds = idsThat(event.sightings, "failed");
      return {
        case: event.type,
        value: { completedIds, failedIds, retriedIds: idsThat(event.sightings, "active") },
      };
    }
    case "gateAnswered":
      return { case: event.type, value: { answer: event.answer, dataJson: event.data, answerId: event.id } };
    case "compensationStarted": {
      const { ending } = event;
      return {
        case: event.type,
        value: ending.failure
          ? { failure: failureView(ending.failure, step) }
          : { cancelReason: ending.reason },
      };
    }
    case "undoEnded":
      return { case: event.type, value: { succeeded: event.succeeded } };
    case "signalReceived":
      return { case: event.type, value: { name: event.name, dataJson: event.data, signalId: event.id } };
  }
}

export function eventView(entry: Entry): RunEvent {
  const { sequence, timeMs, step } = entry;
  return create(RunEventSchema, {
    sequence: BigInt(sequence),
    time: timestampOf(timeMs),
    step,
    actor: entry.event.actor,
    kind: kindOf(entry),
  });
}
