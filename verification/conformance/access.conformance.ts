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

  test("mints a token that has only the rights that it names, and only for its run", async () => {
    const client = await driver.connect(address, trusted);
    await client("register", { built: "held" });
    const [runId, other] = [await start(client, "held"), await start(client, "held")];
    for (const each of [runId, other]) await client("cancel", { runId: each, reason: "" });
    const request = { runId, rights: ["stream"], lifetimeMs: 300_000 };
    const { token, expireTimeMs } = await client("createToken", request);
    expect(Math.round((Number(expireTimeMs) - Date.now()) / 60_000)).toBe(5);
    const holder = await driver.connect(address, { ...trusted, token });
    const denied = { type: "call", code: "permission_denied" };
    expect(await holder("stream", { runId })).toEqual({ items: [] });
    await expect(holder("stream", { runId: other })).rejects.toMatchObject(denied);
    await expect(holder("signal", { runId, name: "go", dataJson: "{}" })).rejects.toMatchObject(denied);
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
