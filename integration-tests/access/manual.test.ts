import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { beforeAll, expect, test } from "@jest/globals";
import { runProgram } from "../examples/run-program.js";
import { certify } from "../support/certificates.js";
import { afterFile, freshDatabase, mongodbUri, ROOT, temporaryFolder } from "../support/index.js";

const folder = temporaryFolder();
const env: Record<string, string> = {
  PATH: `${folder}${delimiter}${process.env.PATH}`,
  no_proxy: "*",
  WEIR_MONGODB_DATABASE: freshDatabase(),
};
/** What stands in for the manual's addresses. */
const standIns: Record<string, string> = {
  "mongodb://db.internal/weir?replicaSet=rs0": mongodbUri,
  "0.0.0.0": "127.0.0.1",
};

function examplesOf(page: string) {
  const manual = readFileSync(join(ROOT, "docs", page), "utf8");
  return [...manual.matchAll(/```sh\n(.*?)```/gs)].map(([, code]) => code!);
}

/** The arguments for bash. An address without a stand-in fails the test before anything calls it. */
function bashArguments(examples: string[]) {
  const script = Object.entries(standIns).reduce(
    (text, [address, standIn]) => text.replaceAll(address, standIn),
    examples.join(""),
  );
  expect(script).not.toMatch(/\.internal|:74[08]0\b/);
  return ["-euo", "pipefail", "-c", script];
}

const run = (examples: string[]) => runProgram("bash", bashArguments(examples), env, folder);
const [serving, ...calling] = examplesOf("access.md");

beforeAll(async () => {
  const main = join(ROOT, "service/dist/cli/main.js");
  writeFileSync(join(folder, "weir"), `#!/bin/sh\nexec "${process.execPath}" "${main}" "$@"\n`, {
    mode: 0o755,
  });
  const { cert, key } = await certify("weir");
  for (const [name, pem] of Object.entries({ "weir.pem": cert, "ca.pem": cert, "weir.key": key }))
    writeFileSync(join(folder, name), pem);

  const shell = spawn("bash", bashArguments([serving!]), {
    cwd: folder,
    env: { ...env, WEIR_GRPC_PORT: "0", WEIR_HTTP_PORT: "0" },
    stdio: ["ignore", "pipe", "inherit"],
    // A process group of its own, so that the replica is stopped along with the shell.
    detached: true,
  });
  const closed = once(shell, "close");
  afterFile(() => {
    if (shell.exitCode === null) process.kill(-shell.pid!);
    return closed;
  });

  const lines: string[] = [];
  await new Promise<void>((resolve, reject) => {
    createInterface(shell.stdout).on("line", (line) => {
      lines.push(line);
      if (line.includes('"msg":"listening"')) resolve();
    });
    void closed.then(() => reject(new Error(`the example ended without serving:\n${lines.join("\n")}`)));
  });
  const { grpcPort, httpPort } = JSON.parse(lines.find((line) => line.includes('"msg":"listening"'))!);
  standIns["weir.internal:7400"] = `127.0.0.1:${grpcPort}`;
  standIns["weir.internal:7480"] = `127.0.0.1:${httpPort}`;
  env.WEIR_ADDRESS = `127.0.0.1:${grpcPort}`;
  env.WEIR_TOKEN = lines[0]!;
  env.WEIR_MONGODB_URI = mongodbUri;
});

test("the access page's examples call a secured service, and make and revoke a token", async () => {
  const printed = await run(calling);
  expect(printed).toContain('"name":"ops","namespaces":["*"],"roles":["ROLE_ADMIN"]');
  expect(printed).toMatch(/\tcheckout\tshop,billing\tdispatch,work\t\S+\tactive\n/);
  expect(printed).toMatch(/\tcheckout\t.*\trevoked \S+\n$/);
});

test("the service of that page refuses a wrong secret", async () => {
  await expect(run(["WEIR_TOKEN=wrong\n", ...calling])).rejects.toThrow("the token is not known");
});

test("the operations page's examples set a retention and scrape the metrics", async () => {
  // Docker and MongoDB's backup tools are not among what the tests install.
  const examples = examplesOf("operations.md").filter((code) => !/^(docker|mongodump) /.test(code));
  const printed = await run(["export WEIR_TLS_CA=ca.pem\n", ...examples]);
  expect(printed).toMatch(/kept for 30d\.\n.*for ever/);
  expect(printed).toMatch(/^weir_calls_total\{.*SetRetention.*"ok".*\} 2$/m);
});
