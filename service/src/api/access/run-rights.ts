import { DescMethod, Message, create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { rpcOf } from "../rpcs.js";
import { RunGrant, denied } from "./caller.js";

// What a token for one run may call, and what it may see of the answers.

export function requireRight({ runId, rights }: RunGrant, method: DescMethod, request: Message): void {
  const anyOf = rpcOf(method).rights;
  if (!anyOf) throw denied(`a run token cannot call ${method.name}`);
  if (!anyOf.some((right) => rights.includes(right))) {
    const names = anyOf.map((right) => pb.RunRight[right].toLowerCase());
    throw denied(`${method.name} needs the right ${names.join(" or ")}, which this token lacks`);
  }
  const { run } = request as pb.GetRunRequest;
  if (run.case !== "runId" || run.value !== runId)
    throw denied(`this token is only for the run with the id ${runId}`);
}

/** Lists what is shown, so that a field that a status gains later is hidden. */
function standingOf(run: pb.Run): pb.Run {
  const {
    id,
    workflowName,
    status,
    currentStep,
    currentStepIndex,
    totalSteps,
    sequence,
    createTime,
    endTime,
    wait,
    failure,
  } = run;
  const noRuns = { waitingFor: [], matched: [], remaining: [], failed: [] };
  return create(pb.RunSchema, {
    ...{ id, workflowName, status, currentStep, currentStepIndex, totalSteps, sequence, createTime, endTime },
    wait: wait?.type === pb.WaitType.WORKFLOW ? { ...wait, ...noRuns } : wait,
    failure: failure && { reason: failure.reason, step: failure.step },
  });
}

export function shownTo({ rights }: RunGrant, response: Message): Message {
  if (rights.includes(pb.RunRight.STATE)) return response;
  const shown: Partial<Pick<pb.WatchRunResponse, "run" | "events">> & Message = { ...response };
  if (shown.events) shown.events = [];
  if (shown.run)
    shown.run = rights.includes(pb.RunRight.STATUS)
      ? standingOf(shown.run)
      : create(pb.RunSchema, { id: shown.run.id });
  return shown;
}
