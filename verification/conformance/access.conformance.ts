import { beforeAll, describe, expect, test } from "@jest/globals";
import { certify, showing } from "../../integration-tests/support/certificates.js";
import { type Service, startService, WeirProcess } from "../../integration-tests/support/index.js";
import { EACH_DRIVER, type Fields } from "./support/driver.js";
import { serve, start, stateOf } from "./support/workflows.js";

let service: Service;
let address: string;
let trusted: Fields;
let otherPem: string;

beforeAll(async () => {
  const certificate = await certify("weir");
  otherPem = (await certify("other")).cert;
  service = await startService({ WEIR_AUTH: "on", ...showing(certificate) });
  const words = "token create tests --namespaces shop --roles dispatch,work";
  const command = new WeirProcess(words.split(" "), service.env);
  if ((await command.exited) !== 0) throw new Error(command.output);
  address = `localhost:${service.grpcPort}`;
  trusted = { caPem: certificate.cert, token: command.output.trim(), namespace: "shop" };
});

describe.each(EACH_DRIVER)("%s", (_name, driver) => {
  test("calls, watches and works over TLS with a token, in its namespace", async () => {
    const client = await driver.connect(address, trusted);
    await client("register", { built: "held" });
    const runId = await start(client, "held");
    const stop = await serve(client, "default", 1);
    await client("release", { runId });
    await client("watch", { runId, afterSequence: 0 });
    expect(await stateOf(client, runId)).toEqual({ held: true });
    await stop();
  });

  test("calls an IP address over TLS", async () => {
    const client = await driver.connect(service.grpcAddress, { ...trusted, retryForMs: 5000 });
    expect(await client("register", { built: "held" })).toHaveProperty("definitionHash");
  });

  test.each([
    ["no token", () => ({ token: undefined }), "unauthenticated"],
    ["a wrong token", () => ({ token: "wrong" }), "unauthenticated"],
    ["another namespace", () => ({ namespace: "other" }), "permission_denied"],
    ["no TLS", () => ({ caPem: undefined, retryForMs: 200 }), "unavailable"],
    ["another authority", () => ({ caPem: otherPem, retryForMs: 200 }), "unavailable"],
  ])("is refused with %s", async (_what, change, code) => {
    const client = await driver.connect(address, { ...trusted, ...change() });
    await expect(client("register", { built: "held" })).rejects.toMatchObject({ type: "call", code });
  });
});
