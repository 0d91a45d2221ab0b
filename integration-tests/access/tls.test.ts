import { beforeAll, describe, expect, test } from "@jest/globals";
import { ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport, createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { Weir } from "@weir/sdk";
import { WorkflowService } from "@weir/sdk/proto";
import { type Certificate, certify, showing } from "../support/certificates.js";
import { mongodbUri, type Service, startService, WeirProcess } from "../support/index.js";
import type { Port } from "./secured.js";

let authority: Certificate, server: Certificate, member: Certificate, stranger: Certificate;
let ca: string;
beforeAll(async () => {
  authority = await certify("ca");
  ca = authority.cert;
  [server, member, stranger] = await Promise.all([
    certify("server", authority),
    certify("member", authority),
    certify("stranger"),
  ]);
});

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
  ["TLS", false, { plain: false, anonymous: true, stranger: true, member: true }],
  ["mutual TLS", true, { plain: false, anonymous: false, stranger: false, member: true }],
])("with %s", (_, mutual, expected) => {
  test("both ports serve whom they should", async () => {
    const service = await startService({
      ...showing(server),
      WEIR_TLS_CLIENT_CA: mutual ? authority.certFile : undefined,
    });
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
  const { httpPort, grpcAddress } = await startService(showing(server));
  async function failureAt(address: string, tls?: { ca: string }) {
    const client = new Weir({ address, tls, retryForMs: 0 });
    const failure = await client.list().next().catch(String);
    await client.close();
    return failure;
  }
  expect(await failureAt(`127.0.0.1:${httpPort}`, { ca })).toContain("is it Weir's HTTP port");
  expect(await failureAt(grpcAddress)).toMatch(/^WeirError(?!.*HTTP port)/s);
});

describe("the command line", () => {
  const UNSET = {
    GRPC_DEFAULT_SSL_ROOTS_FILE_PATH: undefined,
    NODE_EXTRA_CA_CERTS: undefined,
    SSL_CERT_FILE: undefined,
  };
  async function list(address: string, flags: string[], env = {}) {
    const weir = new WeirProcess(["list", "--address", address, ...flags], { ...UNSET, ...env });
    await weir.exited;
    return weir.output;
  }

  test("trusts the system's authorities with --tls, besides Node's, and only the given one with --tls-ca", async () => {
    const { grpcPort } = await startService(showing(server));
    const address = `localhost:${grpcPort}`;
    const system = { SSL_CERT_FILE: authority.certFile };
    const refused = expect.stringContaining("unable to verify");
    expect(
      await Promise.all([
        list(address, ["--tls"], system),
        list(address, ["--client-cert", member.certFile, "--client-key", member.keyFile], system),
        list(address, ["--tls"], { NODE_EXTRA_CA_CERTS: authority.certFile }),
        list(address, ["--tls"]),
        list(address, ["--tls-ca", stranger.certFile], system),
      ]),
    ).toEqual(["None.\n", "None.\n", "None.\n", refused, refused]);
  });

  test("reaches an IP address without a warning, if the certificate is for that address", async () => {
    const elsewhere = await certify("elsewhere", authority, ["localhost", "ip-address.invalid", "127.0.0.2"]);
    const services = await Promise.all([server, elsewhere].map((each) => startService(showing(each))));
    expect(
      await Promise.all(
        services.map(({ grpcAddress }) => list(grpcAddress, ["--tls-ca", authority.certFile])),
      ),
    ).toEqual(["None.\n", expect.stringContaining("IP: 127.0.0.1 is not in the cert's list")]);
  });
});

test.each([
  [
    "WEIR_TLS_KEY",
    () => `${server.keyFile}.absent`,
    "WEIR_TLS_KEY cannot be used: the file cannot be read (ENOENT)",
  ],
  ["WEIR_TLS_KEY", () => member.keyFile, "WEIR_TLS_CERT and WEIR_TLS_KEY cannot be used"],
  ["WEIR_TLS_CLIENT_CA", () => authority.keyFile, "WEIR_TLS_CLIENT_CA cannot be used"],
])("a bad %s stops the start: %#", async (variable, file, message) => {
  const weir = new WeirProcess(["serve"], {
    WEIR_MONGODB_URI: mongodbUri,
    ...showing(server),
    [variable]: file(),
  });
  expect(await weir.exited).toBe(1);
  expect(weir.output).toContain(message);
});
