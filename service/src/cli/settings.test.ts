import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { DECLARED, parseSettings } from "./settings.js";

test("unset and empty settings take their defaults, so an empty host never means every address", () => {
  const defaults = {
    host: "127.0.0.1",
    grpcPort: 7400,
    httpPort: 7480,
    logLevel: "info",
    sweep: true,
    dataDir: ".weir",
  };
  expect(parseSettings({})).toEqual(defaults);
  expect(parseSettings(Object.fromEntries(DECLARED.map(({ key }) => [key, ""])))).toEqual(defaults);
});

test.each(["0.0.0.0", "::", "::1", "localhost", "weir-0.internal"])("%s is a host", (host) => {
  expect(parseSettings({ host }).host).toBe(host);
});

test.each([
  ["grpcPort", "65536", "WEIR_GRPC_PORT (--grpc-port) must be a port number"],
  ["httpPort", "80x", "WEIR_HTTP_PORT (--http-port) must be a port number"],
  ["host", "localhost:7400", "WEIR_HOST (--host) must be a host name or an IP address, without a port"],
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
