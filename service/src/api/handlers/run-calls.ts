import type { Message } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import type { Cancel, Pause, Retry, SetBudget } from "../../engine/commands/control.js";
import { unknownRun } from "../../runtime/jobs.js";
import type { Call } from "../route.js";
import { namespaceOf, readData, readRef, validate } from "../validate.js";
import { readLimits } from "./dispatch.js";
import { actAndAnswer } from "./run-answer.js";
import type { Services } from "./services.js";

export async function signal(
  services: Services,
  request: pb.SignalRequest,
  call: Call,
): Promise<pb.SignalResponse> {
  validate(pb.SignalRequestSchema, request);
  const { runtime, admission } = services;
  const ref = readRef(namespaceOf(call), request.run);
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
    const { head, answer } = await admission.run(admission.commands.of(call), bytes, () =>
      runtime.runs.submit(ref, command, { bytes }),
    );
    return { $typeName: "weir.v1.SignalResponse", head, duplicate: answer === "duplicate" } as const;
  });
}

export async function getRun(
  services: Services,
  request: pb.GetRunRequest,
  call: Call,
): Promise<pb.GetRunResponse> {
  validate(pb.GetRunRequestSchema, request);
  const ref = readRef(namespaceOf(call), request.run);
  const { runtime, admission } = services;
  return actAndAnswer(services, call, request, ref, async () => {
    const head = await admission.run(admission.commands.of(call), 0, () => runtime.runs.read(ref));
    if (!head) throw unknownRun(ref);
    return { $typeName: "weir.v1.GetRunResponse", head } as const;
  });
}

async function steer(
  services: Services,
  request: Message & Pick<pb.RetryRunRequest, "run">,
  call: Call,
  command: Cancel | Retry | Pause | SetBudget,
): Promise<pb.Run> {
  const { runtime, admission } = services;
  const ref = readRef(namespaceOf(call), request.run);
  const { run } = await actAndAnswer(services, call, request, ref, () =>
    admission.run(admission.commands.of(call), 0, () =>
      runtime.runs.submit(ref, { ...command, actor: call.actor }),
    ),
  );
  return run;
}

export async function cancelRun(
  services: Services,
  request: pb.CancelRunRequest,
  call: Call,
): Promise<pb.CancelRunResponse> {
  validate(pb.CancelRunRequestSchema, request);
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
  call: Call,
): Promise<pb.RetryRunResponse> {
  validate(pb.RetryRunRequestSchema, request);
  return {
    $typeName: "weir.v1.RetryRunResponse",
    run: await steer(services, request, call, { kind: "retry", retryId: request.retryId }),
  };
}

export async function setBudget(
  services: Services,
  request: pb.SetBudgetRequest,
  call: Call,
): Promise<pb.SetBudgetResponse> {
  validate(pb.SetBudgetRequestSchema, request);
  const run = await steer(services, request, call, { kind: "setBudget", limits: readLimits(request.budget) });
  return { $typeName: "weir.v1.SetBudgetResponse", run };
}

export async function pauseRun(
  services: Services,
  request: pb.PauseRunRequest,
  call: Call,
): Promise<pb.PauseRunResponse> {
  validate(pb.PauseRunRequestSchema, request);
  return {
    $typeName: "weir.v1.PauseRunResponse",
    run: await steer(services, request, call, { kind: "pause", paused: true }),
  };
}

export async function resumeRun(
  services: Services,
  request: pb.ResumeRunRequest,
  call: Call,
): Promise<pb.ResumeRunResponse> {
  validate(pb.ResumeRunRequestSchema, request);
  return {
    $typeName: "weir.v1.ResumeRunResponse",
    run: await steer(services, request, call, { kind: "pause", paused: false }),
  };
}

export async function answerGate(
  services: Services,
  request: pb.AnswerGateRequest,
  call: Call,
): Promise<pb.AnswerGateResponse> {
  validate(pb.AnswerGateRequestSchema, request);
  const ref = readRef(namespaceOf(call), request.run);
  const { answer, step, visitId, answerId } = request;
  const data = readData(request.payload.value);
  const command = { kind: "answerGate", answer, step, visitId, data, answerId, actor: call.actor } as const;
  const { runtime, admission } = services;
  return actAndAnswer(services, call, request, ref, async () => {
    const done = await admission.run(admission.commands.of(call), data.length, () =>
      runtime.runs.submit(ref, command, { bytes: data.length }),
    );
    return {
      $typeName: "weir.v1.AnswerGateResponse",
      head: done.head,
      duplicate: done.answer === "duplicate",
    } as const;
  });
}
