import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "@jest/globals";
import {
  type Service,
  startService,
  temporaryFolder,
  WeirProcess,
} from "../integration-tests/support/index.js";
import { EACH_DRIVER, type Fields } from "./support/driver.js";
import { serve, start, stateOf } from "./support/workflows.js";

function selfSigned(): { cert: string; key: string; pem: string } {
  const cwd = temporaryFolder();
  const words =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -keyout key.pem -out cert.pem " +
    "-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1";
  execFileSync("openssl", words.split(" "), { cwd, stdio: "pipe" });
  const cert = join(cwd, "cert.pem");
  return { cert, key: join(cwd, "key.pem"), pem: readFileSync(cert, "utf8") };
}

let service: Service;
let address: string;
let trusted: Fields;

beforeAll(async () => {
  const { cert, key, pem } = selfSigned();
  service = await startService({ WEIR_AUTH: "on", WEIR_TLS_CERT: cert, WEIR_TLS_KEY: key });
  const words = "token create tests --namespaces shop --roles dispatch,work";
  const command = new WeirProcess(words.split(" "), service.env);
  if ((await command.exited) !== 0) throw new Error(command.output);
  address = `localhost:${service.grpcPort}`;
  trusted = { caPem: pem, token: command.output.trim(), namespace: "shop" };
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

  test.each([
    ["no token", () => ({ token: undefined }), "unauthenticated"],
    ["a wrong token", () => ({ token: "wrong" }), "unauthenticated"],
    ["another namespace", () => ({ namespace: "other" }), "permission_denied"],
    ["no TLS", () => ({ caPem: undefined, retryForMs: 200 }), "unavailable"],
    ["another authority", () => ({ caPem: selfSigned().pem, retryForMs: 200 }), "unavailable"],
  ])("is refused with %s", async (_what, change, code) => {
    const client = await driver.connect(address, { ...trusted, ...change() });
    await expect(client("register", { built: "held" })).rejects.toMatchObject({ type: "call", code });
  });
});
