import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { millisOf } from "../../engine/support/duration.js";
import type { RpcCall } from "../rpc-call.js";
import { readRef } from "../validate.js";
import { durationOf } from "../views/time.js";
import type { Services } from "./services.js";

export async function setRetention(
  { runtime }: Services,
  request: pb.SetRetentionRequest,
  call: RpcCall,
): Promise<pb.SetRetentionResponse> {
  const namespace = call.namespace;
  await call.admit(0, () => runtime.retention.set(namespace, request.keepFor && millisOf(request.keepFor)));
  return create(pb.SetRetentionResponseSchema);
}

export async function getRetention(
  { runtime }: Services,
  _request: pb.GetRetentionRequest,
  call: RpcCall,
): Promise<pb.GetRetentionResponse> {
  const namespace = call.namespace;
  await call.admit(0, () => runtime.settings.refresh());
  const keepForMs = runtime.retention.keepForMs(namespace);
  return create(pb.GetRetentionResponseSchema, {
    keepFor: keepForMs === undefined ? undefined : durationOf(keepForMs),
  });
}

export async function deleteRun(
  { runtime }: Services,
  request: pb.DeleteRunRequest,
  call: RpcCall,
): Promise<pb.DeleteRunResponse> {
  const namespace = call.namespace;
  const ref = readRef(namespace, request.run);
  await call.admit(0, () => runtime.retention.delete(ref));
  return create(pb.DeleteRunResponseSchema);
}
