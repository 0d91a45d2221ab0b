import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "@jest/globals";
import { ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport, createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { Weir } from "@weir/sdk";
import { WorkflowService } from "@weir/sdk/proto";
import { mongodbUri, type Service, startService, temporaryFolder, WeirProcess } from "../support/index.js";
import type { Port } from "./secured.js";

const folder = temporaryFolder();

/** Self-signed, unless an authority is named. */
function certify(name: string, authority?: string) {
  const command =
    `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=${name} ` +
    `-addext subjectAltName=IP:127.0.0.1 -keyout ${name}.key -out ${name}.pem` +
    (authority ? ` -CA ${authority}.pem -CAkey ${authority}.key` : "");
  execFileSync("openssl", command.split(" "), { cwd: folder, stdio: "pipe" });
  return { cert: readFileSync(join(folder, `${name}.pem`)), key: readFileSync(join(folder, `${name}.key`)) };
}

const ca = certify("ca").cert;
certify("server", "ca");
const member = certify("member", "ca");
const stranger = certify("stranger");
const TLS = { WEIR_TLS_CERT: join(folder, "server.pem"), WEIR_TLS_KEY: join(folder, "server.key") };

async function isServed(service: Service, port: Port, nodeOptions?: object) {
  const baseUrl = `${nodeOptions ? "https" : "http"}://127.0.0.1:${port === "gRPC" ? service.grpcPort : service.httpPort}`;
  const sessionManager = new Http2SessionManager(baseUrl, {}, nodeOptions);
  const transport =
    port === "gRPC"
      ? createGrpcTransport({ baseUrl, sessionManager })
      : createConnectTransport({ baseUrl, httpVersion: "1.1", nodeOptions });
  try {
    await createClient(WorkflowService, transport).listRuns({}, { headers: { origin: baseUrl } });
    return true;
  } catch (error) {
    if (error instanceof ConnectError) return false;
    throw error;
  } finally {
    sessionManager.abort();
  }
}

describe.each([
  ["TLS", TLS, { plain: false, anonymous: true, stranger: true, member: true }],
  [
    "mutual TLS",
    { ...TLS, WEIR_TLS_CLIENT_CA: join(folder, "ca.pem") },
    { plain: false, anonymous: false, stranger: false, member: true },
  ],
])("with %s", (_, env, expected) => {
  test("both ports serve whom they should", async () => {
    const service = await startService(env);
    for (const port of ["gRPC", "HTTP"] as const) {
      expect({
        port,
        plain: await isServed(service, port),
        anonymous: await isServed(service, port, { ca }),
        stranger: await isServed(service, port, { ca, ...stranger }),
        member: await isServed(service, port, { ca, ...member }),
      }).toEqual({ port, ...expected });
    }
    expect(await service.stop()).toBe(0);
  });
});

test("the SDK tells the HTTP port from a gRPC port that needs TLS", async () => {
  const { httpPort, grpcAddress } = await startService(TLS);
  async function failureAt(address: string, tls?: { ca: Buffer }) {
    const client = new Weir({ address, tls, retryForMs: 0 });
    const failure = await client.list().next().catch(String);
    await client.close();
    return failure;
  }
  expect(await failureAt(`127.0.0.1:${httpPort}`, { ca })).toContain("is it Weir's HTTP port");
  expect(await failureAt(grpcAddress)).toMatch(/^WeirError(?!.*HTTP port)/s);
});

test.each([
  ["WEIR_TLS_KEY", "absent.key", "WEIR_TLS_KEY cannot be used: the file cannot be read (ENOENT)"],
  ["WEIR_TLS_KEY", "member.key", "WEIR_TLS_CERT and WEIR_TLS_KEY cannot be used"],
  ["WEIR_TLS_CLIENT_CA", "ca.key", "WEIR_TLS_CLIENT_CA cannot be used"],
])("%s=%s stops the start", async (variable, file, message) => {
  const weir = new WeirProcess(["serve"], {
    WEIR_MONGODB_URI: mongodbUri,
    ...TLS,
    [variable]: join(folder, file),
  });
  expect(await weir.exited).toBe(1);
  expect(weir.output).toContain(message);
});
