import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { quote } from "../../engine/errors.js";
import type { Services } from "../handlers/services.js";
import type { Call } from "../route.js";
import { refuseUnknownFields, validate } from "../validate.js";
import { timestampIfSet, timestampOf } from "../views/time.js";
import { type ApiToken, ApiTokens, type Grant } from "./api-tokens.js";
import { denied, reaches } from "./caller.js";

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
  { runtime, admission }: Services,
  request: pb.CreateTokenRequest,
  call: Call,
): Promise<pb.CreateTokenResponse> {
  validate(pb.CreateTokenRequestSchema, request);
  refuseUnknownFields(pb.CreateTokenRequestSchema, request, "request");
  const foreign = outOfReach(call, request);
  if (foreign !== undefined) throw denied(`this token does not administer the namespace ${quote(foreign)}`);
  const { token, secret } = await admission.run(admission.lists.of(call), 0, () =>
    new ApiTokens(runtime).create(request),
  );
  return create(pb.CreateTokenResponseSchema, { token: tokenView(token), secret });
}

export async function listTokens(
  { runtime, admission }: Services,
  _request: pb.ListTokensRequest,
  call: Call,
): Promise<pb.ListTokensResponse> {
  const all = await admission.run(admission.lists.of(call), 0, () => new ApiTokens(runtime).list());
  const tokens = all.filter((token) => outOfReach(call, token) === undefined).map(tokenView);
  return create(pb.ListTokensResponseSchema, { tokens });
}

export async function revokeToken(
  { runtime, admission }: Services,
  request: pb.RevokeTokenRequest,
  call: Call,
): Promise<pb.RevokeTokenResponse> {
  validate(pb.RevokeTokenRequestSchema, request);
  const token = await admission.run(admission.commands.of(call), 0, () =>
    new ApiTokens(runtime).revoke(request.id, (one) => outOfReach(call, one) === undefined),
  );
  return create(pb.RevokeTokenResponseSchema, { token: tokenView(token) });
}
