import type { Message } from "@bufbuild/protobuf";
import type * as pb from "@weir/sdk/proto";
import type { Cancel, Pause, Retry, SetBudget } from "../../engine/commands/control.js";
import { unknownRun } from "../../runtime/replica.js";
import type { RpcCall } from "../rpc-call.js";
import { readData, readRef } from "../validate.js";
import { readLimits } from "./dispatch.js";
import { actAndAnswer } from "./run-answer.js";
import type { Services } from "./services.js";

export async function signal(
  services: Services,
  request: pb.SignalRequest,
  call: RpcCall,
): Promise<pb.SignalResponse> {
  const { runtime } = services;
  const ref = readRef(call.namespace, request.run);
  const data = readData(request.payload.value);
  const bytes = data.length;
  const command = {
    kind: "signal",
    name: request.name,
    data,
    signalId: request.signalId,
    actor: call.actor,
  } as const;
  return actAndAnswer(services, call, request, ref, async () => {
    const { revision, answer } = await call.admit(bytes, () => runtime.runs.submit(ref, command, { bytes }));
    return { $typeName: "weir.v1.SignalResponse", revision, duplicate: answer === "duplicate" } as const;
  });
}

export async function getRun(
  services: Services,
  request: pb.GetRunRequest,
  call: RpcCall,
): Promise<pb.GetRunResponse> {
  const ref = readRef(call.namespace, request.run);
  const { runtime } = services;
  return actAndAnswer(services, call, request, ref, async () => {
    const revision = await call.admit(0, () => runtime.runs.read(ref));
    if (!revision) throw unknownRun(ref);
    return { $typeName: "weir.v1.GetRunResponse", revision } as const;
  });
}

async function steer(
  services: Services,
  request: Message & Pick<pb.RetryRunRequest, "run">,
  call: RpcCall,
  command: Cancel | Retry | Pause | SetBudget,
): Promise<pb.Run> {
  const { runtime } = services;
  const ref = readRef(call.namespace, request.run);
  const { run } = await actAndAnswer(services, call, request, ref, () =>
    call.admit(0, () => runtime.runs.submit(ref, { ...command, actor: call.actor })),
  );
  return run;
}

export async function cancelRun(
  services: Services,
  request: pb.CancelRunRequest,
  call: RpcCall,
): Promise<pb.CancelRunResponse> {
  const run = await steer(services, request, call, {
    kind: "cancel",
    reason: request.reason,
    cascade: request.cascade,
  });
  return { $typeName: "weir.v1.CancelRunResponse", run };
}

export async function retryRun(
  services: Services,
  request: pb.RetryRunRequest,
  call: RpcCall,
): Promise<pb.RetryRunResponse> {
  return {
    $typeName: "weir.v1.RetryRunResponse",
    run: await steer(services, request, call, { kind: "retry", retryId: request.retryId }),
  };
}

export async function setBudget(
  services: Services,
  request: pb.SetBudgetRequest,
  call: RpcCall,
): Promise<pb.SetBudgetResponse> {
  const run = await steer(services, request, call, { kind: "setBudget", limits: readLimits(request.budget) });
  return { $typeName: "weir.v1.SetBudgetResponse", run };
}

export async function pauseRun(
  services: Services,
  request: pb.PauseRunRequest,
  call: RpcCall,
): Promise<pb.PauseRunResponse> {
  return {
    $typeName: "weir.v1.PauseRunResponse",
    run: await steer(services, request, call, { kind: "pause", paused: true }),
  };
}

export async function resumeRun(
  services: Services,
  request: pb.ResumeRunRequest,
  call: RpcCall,
): Promise<pb.ResumeRunResponse> {
  return {
    $typeName: "weir.v1.ResumeRunResponse",
    run: await steer(services, request, call, { kind: "pause", paused: false }),
  };
}

export async function answerGate(
  services: Services,
  request: pb.AnswerGateRequest,
  call: RpcCall,
): Promise<pb.AnswerGateResponse> {
  const ref = readRef(call.namespace, request.run);
  const { answer, step, visitId, answerId } = request;
  const data = readData(request.payload.value);
  const command = { kind: "answerGate", answer, step, visitId, data, answerId, actor: call.actor } as const;
  const { runtime } = services;
  return actAndAnswer(services, call, request, ref, async () => {
    const done = await call.admit(data.length, () =>
      runtime.runs.submit(ref, command, { bytes: data.length }),
    );
    return {
      $typeName: "weir.v1.AnswerGateResponse",
      revision: done.revision,
      duplicate: done.answer === "duplicate",
    } as const;
  });
}
