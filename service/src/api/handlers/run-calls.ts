import * as pb from "@weir/sdk/proto";
import { CEILINGS } from "../../engine/ceilings.js";
import type { Cancel, Retry, SetBudget } from "../../engine/commands/control.js";
import { invalid } from "../../engine/errors.js";
import { unknownRun } from "../../runtime/jobs.js";
import type { Call } from "../route.js";
import { namespaceOf, readDurationMs, readJson, readRef, validate } from "../validate.js";
import { runView } from "../views/run-view.js";
import { readLimits } from "./dispatch.js";
import { actAndHold, type Services } from "./services.js";

export async function signal(
  services: Services,
  request: pb.SignalRequest,
  call: Call,
): Promise<pb.SignalResponse> {
  validate(pb.SignalRequestSchema, request);
  const { runtime, admission } = services;
  const ref = readRef(namespaceOf(call), request.run);
  const data = readJson(request.payload.value, "data");
  const bytes = Buffer.byteLength(data);
  if (bytes > CEILINGS.stateBytes) {
    throw invalid(
      "data_json",
      `has ${String(bytes)} bytes, but no state holds more than ${String(CEILINGS.stateBytes)}`,
    );
  }
  const command = { kind: "signal", name: request.name, data, signalId: request.signalId } as const;
  const { head, answer } = await actAndHold(services, call, ref, readDurationMs(request.wait, "wait"), () =>
    admission.run(admission.commands, bytes, () => runtime.runs.submit(ref, command, { bytes })),
  );
  return { $typeName: "weir.v1.SignalResponse", run: runView(head.run), duplicate: answer === "duplicate" };
}

export async function getRun(
  services: Services,
  request: pb.GetRunRequest,
  call: Call,
): Promise<pb.GetRunResponse> {
  validate(pb.GetRunRequestSchema, request);
  const { runtime, admission } = services;
  const ref = readRef(namespaceOf(call), request.run);
  const { head } = await actAndHold(services, call, ref, readDurationMs(request.wait, "wait"), async () => {
    const found = await admission.run(admission.commands, 0, () => runtime.runs.read(ref));
    if (!found) throw unknownRun(ref);
    return { head: found };
  });
  return { $typeName: "weir.v1.GetRunResponse", run: runView(head.run) };
}

async function steer(
  { runtime, admission }: Services,
  { run }: Pick<pb.RetryRunRequest, "run">,
  call: Call,
  command: Cancel | Retry | SetBudget,
): Promise<pb.Run> {
  const ref = readRef(namespaceOf(call), run);
  return runView(
    (await admission.run(admission.commands, 0, () => runtime.runs.submit(ref, command))).head.run,
  );
}

export async function cancelRun(
  services: Services,
  request: pb.CancelRunRequest,
  call: Call,
): Promise<pb.CancelRunResponse> {
  validate(pb.CancelRunRequestSchema, request);
  const run = await steer(services, request, call, { kind: "cancel", reason: request.reason });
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
    run: await steer(services, request, call, { kind: "retry" }),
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
