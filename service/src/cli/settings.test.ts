import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { DECLARED, parseSettings } from "./settings.js";

test("unset and empty settings take their defaults, so an empty host never means every address", () => {
  const defaults = {
    host: "127.0.0.1",
    grpcPort: 7400,
    httpPort: 7480,
    connectionAgeSeconds: 120,
    auth: false,
    jwtNamespacesClaim: "weir_namespaces",
    jwtRolesClaim: "weir_roles",
    metrics: true,
    logLevel: "info",
    sweep: true,
    dataDir: ".weir",
  };
  expect(parseSettings({})).toEqual(defaults);
  expect(parseSettings(Object.fromEntries(DECLARED.map(({ key }) => [key, ""])))).toEqual(defaults);
});

test.each(["0.0.0.0", "::", "::1", "localhost", "weir-0.internal"])("%s is a host", (host) => {
  expect(parseSettings({ host, auth: "on" }).host).toBe(host);
});

test.each(["0.0.0.0", "::", "10.0.0.1", "weir-0.internal"])(
  "%s is refused without authentication",
  (host) => {
    expect(() => parseSettings({ host })).toThrow("must be loopback while authentication is off");
  },
);

const jwt = { auth: "on", jwksUrl: "https://issuer.test/keys", jwtIssuer: "issuer", jwtAudience: "weir" };

test.each([
  [{ ...jwt, auth: "off" }, "WEIR_JWKS_URL (--jwks-url) needs WEIR_AUTH=on"],
  [{ ...jwt, jwtIssuer: "" }, "needs WEIR_JWT_ISSUER"],
  [{ ...jwt, jwtAudience: "" }, "needs WEIR_JWT_AUDIENCE"],
  [{ ...jwt, jwksUrl: "" }, "needs WEIR_JWKS_URL"],
  [{ ...jwt, jwksUrl: "http://issuer.test/keys" }, "must be an https:// URL"],
  [{ tlsCert: "a.pem" }, "needs WEIR_TLS_KEY"],
  [{ tlsKey: "a.pem" }, "needs WEIR_TLS_CERT"],
  [{ tlsClientCa: "a.pem" }, "needs WEIR_TLS_CERT"],
  [{ otlpEndpoint: "collector:4318" }, "must be an http:// or https:// URL"],
])("%j is refused", (given, message) => {
  expect(() => parseSettings(given)).toThrow(message);
});

test.each([
  ["grpcPort", "65536", "WEIR_GRPC_PORT (--grpc-port) must be a port number"],
  ["httpPort", "80x", "WEIR_HTTP_PORT (--http-port) must be a port number"],
  ["host", "localhost:7400", "WEIR_HOST (--host) must be a host name or an IP address, without a port"],
  ["connectionAgeSeconds", "5m", "(--connection-age-seconds) must be a whole number"],
  ["sweep", "false", "WEIR_SWEEP (--sweep) must be one of on, off"],
  ["logLevel", "loud", "WEIR_LOG_LEVEL (--log-level) must be one of"],
  ["mongodbDatabase", "a.b", "WEIR_MONGODB_DATABASE (--mongodb-database) must be"],
  ["mongodbUri", "localhost:27017", "WEIR_MONGODB_URI (--mongodb-uri) must be a URI"],
])("%s may not be %s", (key, value, message) => {
  expect(() => parseSettings({ [key]: value })).toThrow(message);
});

test("the table in the manual is the one that is declared", () => {
  const rows = readFileSync(join(__dirname, "../../../docs/running.md"), "utf8")
    .split("\n")
    .filter((line) => line.startsWith("| `WEIR_"))
    .map((line) =>
      line
        .split("|")
        .slice(1, -1)
        .map((cell) => cell.trim().replaceAll("`", "")),
    );
  expect(rows).toEqual(
    DECLARED.map((setting) => [
      setting.variable,
      setting.flag,
      setting.default ?? "",
      setting.description + (setting.devOnly ? " (weir dev only)" : ""),
    ]),
  );
});
