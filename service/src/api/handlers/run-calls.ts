import * as pb from "@weir/sdk/proto";
import type { Cancel, Pause, Retry, SetBudget } from "../../engine/commands/control.js";
import type { Call } from "../route.js";
import { namespaceOf, readData, readDurationMs, readRef, validate } from "../validate.js";
import { readLimits } from "./dispatch.js";
import { fittedView } from "./messages.js";
import { actAndHold, readRun, type Services, statusView } from "./services.js";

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
  const { head, answer } = await actAndHold(services, call, ref, readDurationMs(request.wait, "wait"), () =>
    admission.run(admission.commands.of(namespaceOf(call)), bytes, () =>
      runtime.runs.submit(ref, command, { bytes }),
    ),
  );
  return {
    $typeName: "weir.v1.SignalResponse",
    run: fittedView(head.run),
    duplicate: answer === "duplicate",
  };
}

export async function getRun(
  services: Services,
  request: pb.GetRunRequest,
  call: Call,
): Promise<pb.GetRunResponse> {
  validate(pb.GetRunRequestSchema, request);
  const ref = readRef(namespaceOf(call), request.run);
  const waitMs = readDurationMs(request.wait, "wait");
  const { head } = await actAndHold(services, call, ref, waitMs, async () => {
    const found = await readRun(services, call, ref);
    const { followers } = services.admission;
    // An early answer would only bring the caller straight back for the same large state.
    if (waitMs > 0 && !found.run.end && !followers.hasRoom(namespaceOf(call), 0, found.run.state.bytes))
      throw followers.refusal;
    return { head: found };
  });
  return { $typeName: "weir.v1.GetRunResponse", run: await statusView(services, head.run) };
}

async function steer(
  { runtime, admission }: Services,
  { run }: Pick<pb.RetryRunRequest, "run">,
  call: Call,
  command: Cancel | Retry | Pause | SetBudget,
): Promise<pb.Run> {
  const ref = readRef(namespaceOf(call), run);
  const { head } = await admission.run(admission.commands.of(namespaceOf(call)), 0, () =>
    runtime.runs.submit(ref, { ...command, actor: call.actor }),
  );
  return fittedView(head.run);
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
  { runtime, admission }: Services,
  request: pb.AnswerGateRequest,
  call: Call,
): Promise<pb.AnswerGateResponse> {
  validate(pb.AnswerGateRequestSchema, request);
  const ref = readRef(namespaceOf(call), request.run);
  const { answer, step, visitId, answerId } = request;
  const data = readData(request.payload.value);
  const command = { kind: "answerGate", answer, step, visitId, data, answerId, actor: call.actor } as const;
  const done = await admission.run(admission.commands.of(namespaceOf(call)), data.length, () =>
    runtime.runs.submit(ref, command, { bytes: data.length }),
  );
  return {
    $typeName: "weir.v1.AnswerGateResponse",
    run: fittedView(done.head.run),
    duplicate: done.answer === "duplicate",
  };
}
