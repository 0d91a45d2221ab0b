import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { millisOf } from "../../engine/duration.js";
import type { Call } from "../route.js";
import { namespaceOf, readRef, validate } from "../validate.js";
import { durationOf } from "../views/time.js";
import type { Services } from "./services.js";

export async function setRetention(
  { runtime, admission }: Services,
  request: pb.SetRetentionRequest,
  call: Call,
): Promise<pb.SetRetentionResponse> {
  validate(pb.SetRetentionRequestSchema, request);
  const namespace = namespaceOf(call);
  await admission.run(admission.commands.of(call), 0, () =>
    runtime.retention.set(namespace, request.keepFor && millisOf(request.keepFor)),
  );
  return create(pb.SetRetentionResponseSchema);
}

export async function getRetention(
  { runtime, admission }: Services,
  _request: pb.GetRetentionRequest,
  call: Call,
): Promise<pb.GetRetentionResponse> {
  const namespace = namespaceOf(call);
  await admission.run(admission.commands.of(call), 0, () => runtime.settings.refresh());
  const keepForMs = runtime.retention.keepForMs(namespace);
  return create(pb.GetRetentionResponseSchema, {
    keepFor: keepForMs === undefined ? undefined : durationOf(keepForMs),
  });
}

export async function deleteRun(
  { runtime, admission }: Services,
  request: pb.DeleteRunRequest,
  call: Call,
): Promise<pb.DeleteRunResponse> {
  validate(pb.DeleteRunRequestSchema, request);
  const namespace = namespaceOf(call);
  const ref = readRef(namespace, request.run);
  await admission.run(admission.commands.of(call), 0, () => runtime.retention.delete(ref));
  return create(pb.DeleteRunResponseSchema);
}
