import { beforeAll, expect, test } from "@jest/globals";
import { Code } from "@connectrpc/connect";
import { exportJWK, generateKeyPair, type JWTPayload, type KeyLike, SignJWT, UnsecuredJWT } from "jose";
import { signal, workflow } from "../support/definitions.js";
import { byId, inline, refusal } from "../support/driver.js";
import { type Service, startService } from "../support/index.js";
import { all, bearing, mockServer } from "./secured.js";

const parked = inline(workflow([signal("go")]));
const inSeconds = (seconds: number) => Math.floor(Date.now() / 1000) + seconds;
const CLAIMS = {
  iss: "issuer",
  aud: "weir",
  sub: "shop",
  teams: ["blue"],
  weir_roles: ["dispatch", "unknown"],
};

let service: Service;
let privateKey: KeyLike;
let issuerIsUp = true;

beforeAll(async () => {
  const pair = await generateKeyPair("ES256");
  privateKey = pair.privateKey;
  const jwks = JSON.stringify({ keys: [{ ...(await exportJWK(pair.publicKey)), kid: "one" }] });
  service = await startService({
    WEIR_AUTH: "on",
    WEIR_JWKS_URL: await mockServer((_, response) => response.writeHead(issuerIsUp ? 200 : 500).end(jwks)),
    WEIR_JWT_ISSUER: "issuer",
    WEIR_JWT_AUDIENCE: "weir",
    WEIR_JWT_NAMESPACES_CLAIM: "teams",
  });
});

function jwt(claims: JWTPayload = {}, key: KeyLike | Uint8Array = privateKey, header = {}) {
  return new SignJWT({ ...CLAIMS, exp: inSeconds(600), ...claims })
    .setProtectedHeader({ alg: "ES256", kid: "one", ...header })
    .sign(key);
}

test("an issuer that does not answer is a reason to try again", async () => {
  const caller = bearing(await service.replica(), await jwt());
  issuerIsUp = false;
  await refusal(caller.dispatch(parked), Code.Unavailable).finally(() => (issuerIsUp = true));
  expect((await caller.dispatch(parked)).created).toBe(true);
});

test("a JWT has the namespaces and roles of its claims, and its subject is the actor", async () => {
  const token = await jwt();
  const caller = bearing(service, token);
  const { events } = await caller.listEvents(byId((await caller.dispatch(parked)).run!));
  expect(events[0]!.actor).toBe("shop");
  await refusal(caller.listRuns({}), Code.PermissionDenied);
  await refusal(bearing(service, token, "green").dispatch(parked), Code.PermissionDenied);
  for (const lacking of [{ teams: undefined }, { weir_roles: undefined }, { teams: "blueish" }])
    await refusal(bearing(service, await jwt(lacking)).dispatch(parked), Code.PermissionDenied);
  const spaced = bearing(service, await jwt({ teams: "red green", weir_roles: "work read" }), "green");
  expect((await spaced.listRuns({})).runs).toEqual([]);
});

test.each<[string, () => Promise<string> | string]>([
  ["another issuer", () => jwt({ iss: "other" })],
  ["another audience", () => jwt({ aud: "other" })],
  ["no audience", () => jwt({ aud: undefined })],
  ["no subject", () => jwt({ sub: undefined })],
  ["no expiry", () => jwt({ exp: undefined })],
  ["a past expiry", () => jwt({ exp: inSeconds(-60) })],
  ["a future start", () => jwt({ nbf: inSeconds(60) })],
  ["another's signature", async () => jwt({}, (await generateKeyPair("ES256")).privateKey)],
  ["an unknown key", () => jwt({}, privateKey, { kid: "two" })],
  ["a shared secret", () => jwt({}, new Uint8Array(32), { alg: "HS256" })],
  ["no signature", () => new UnsecuredJWT({ ...CLAIMS, exp: inSeconds(600) }).encode()],
  ["no structure", () => "a.b.c"],
])("a JWT with %s is refused", async (_, make) => {
  await refusal(bearing(service, await make()).dispatch(parked), Code.Unauthenticated);
});

test("when a JWT expires its stream ends, and having been verified does not save it", async () => {
  const caller = bearing(service, await jwt({ exp: inSeconds(3) }));
  const run = byId((await caller.dispatch(parked)).run!);
  await refusal(all(caller.watchRun(run)), Code.Unauthenticated);
  await refusal(caller.getRun(run), Code.Unauthenticated);
});
