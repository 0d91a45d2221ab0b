import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { millisOf } from "../../engine/support/duration.js";
import { quote } from "../../engine/support/errors.js";
import { unknownRun } from "../../runtime/replica.js";
import type { Services } from "../handlers/services.js";
import type { Call } from "../route.js";
import type { RpcCall } from "../rpc-call.js";
import { readRef, refuseUnknownFields } from "../validate.js";
import { timestampIfSet, timestampOf } from "../views/time.js";
import { type ApiToken, ApiTokens, type Grant } from "./api-tokens.js";
import { denied, reaches } from "./caller.js";
import { RunTokens } from "./run-tokens.js";

const RUN_TOKEN_MS = 15 * 60_000;

function tokenView({ id, name, namespaces, roles, createdMs, revokedMs }: ApiToken): pb.ApiToken {
  return create(pb.ApiTokenSchema, {
    id,
    name,
    namespaces: [...namespaces],
    roles: [...roles],
    createTime: timestampOf(createdMs),
    revokeTime: timestampIfSet(revokedMs),
  });
}

/** The first of a token's namespaces that the caller does not administer. */
function outOfReach({ caller }: Call, { namespaces }: Grant): string | undefined {
  return caller && namespaces.find((namespace) => !reaches(caller, namespace));
}

export async function createToken(
  { runtime }: Services,
  request: pb.CreateTokenRequest,
  call: RpcCall,
): Promise<pb.CreateTokenResponse> {
  refuseUnknownFields(pb.CreateTokenRequestSchema, request, "request");
  const foreign = outOfReach(call, request);
  if (foreign !== undefined) throw denied(`this token does not administer the namespace ${quote(foreign)}`);
  const { token, secret } = await call.admit(0, () => new ApiTokens(runtime).create(request));
  return create(pb.CreateTokenResponseSchema, { token: tokenView(token), secret });
}

export async function listTokens(
  { runtime }: Services,
  _request: pb.ListTokensRequest,
  call: RpcCall,
): Promise<pb.ListTokensResponse> {
  const all = await call.admit(0, () => new ApiTokens(runtime).list());
  const tokens = all.filter((token) => outOfReach(call, token) === undefined).map(tokenView);
  return create(pb.ListTokensResponseSchema, { tokens });
}

export async function revokeToken(
  { runtime }: Services,
  request: pb.RevokeTokenRequest,
  call: RpcCall,
): Promise<pb.RevokeTokenResponse> {
  const token = await call.admit(0, () =>
    new ApiTokens(runtime).revoke(request.id, (one) => outOfReach(call, one) === undefined),
  );
  return create(pb.RevokeTokenResponseSchema, { token: tokenView(token) });
}

export async function createRunToken(
  { runtime }: Services,
  request: pb.CreateRunTokenRequest,
  call: RpcCall,
): Promise<pb.CreateRunTokenResponse> {
  refuseUnknownFields(pb.CreateRunTokenRequestSchema, request, "request");
  const { namespace, caller } = call;
  const ref = readRef(namespace, request.run);
  const expiresAtMs =
    runtime.context.clock.nowMs() + (request.lifetime ? millisOf(request.lifetime) : RUN_TOKEN_MS);
  const token = await call.admit(0, async () => {
    const runId = (await runtime.runs.read(ref))?.run.id;
    if (!runId) throw unknownRun(ref);
    return new RunTokens(runtime).create(
      namespace,
      { runId, rights: [...new Set(request.rights)] },
      expiresAtMs,
      caller,
    );
  });
  return create(pb.CreateRunTokenResponseSchema, { token, expireTime: timestampOf(expiresAtMs) });
}
