import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { beforeAll, expect, test } from "@jest/globals";
import { runProgram } from "../examples/run-program.js";
import { temporaryFolder } from "../support/clean-up.js";
import { ROOT } from "../support/weir-process.js";
import { IMPORTS, PRINTED, PROGRAM, REQUIRES } from "./program.js";

// npm refuses to fetch from this, so no test can pass, or be harmed, by a stranger's package of our name.
const NO_SCOPE = { "npm_config_@weir:registry": "none://unpublished" };

const run = (cwd: string, command: string, ...args: string[]) =>
  runProgram(command, args, NO_SCOPE, cwd, 500_000);

async function install(...args: string[]) {
  const folder = temporaryFolder();
  await run(
    folder,
    "npm",
    "install",
    "--prefix",
    folder,
    "--no-audit",
    "--no-fund",
    "--prefer-offline",
    ...args,
  );
  return folder;
}

function installed(folder: string) {
  const lock = JSON.parse(readFileSync(join(folder, "package-lock.json"), "utf8"));
  return lock.packages as Record<string, { inBundle?: boolean }>;
}

let sdkTarball: string;
let serviceTarball: string;
let app: string;

beforeAll(async () => {
  const printed = await run(ROOT, "npm", "run", "--silent", "pack", "--", temporaryFolder());
  [sdkTarball, serviceTarball] = printed.trim().split("\n") as [string, string];
  app = await install(sdkTarball);
  writeFileSync(join(app, "app.mjs"), IMPORTS + PROGRAM);
  writeFileSync(join(app, "app.cjs"), REQUIRES + PROGRAM);
});

/** Starts the installed `weir dev`, and runs the program through it from both module systems. */
async function expectToServe(folder: string, command = "node_modules/.bin/weir") {
  const inherited = Object.entries(process.env).filter(([name]) => !/^WEIR_(?!MONGOD$)/.test(name));
  const env = { ...Object.fromEntries(inherited), WEIR_GRPC_PORT: "0", WEIR_HTTP_PORT: "0" };
  const weir = spawn(join(folder, command), ["dev"], {
    cwd: folder,
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(weir, "exit");
  try {
    const port = await new Promise<number>((resolve, reject) => {
      createInterface(weir.stdout).on("line", (line) => {
        if (line.includes('"msg":"listening"')) resolve(JSON.parse(line).grpcPort);
      });
      exited.then(() => reject(new Error("weir dev ended before it listened")), reject);
    });
    const list = ["list", "--json", "--address", `127.0.0.1:${port}`];
    expect(await runProgram(join(folder, command), list, {}, folder)).toBe("");
    for (const file of ["app.mjs", "app.cjs"]) {
      expect(await runProgram(process.execPath, [file], { WEIR_ADDRESS: `127.0.0.1:${port}` }, app)).toBe(
        PRINTED,
      );
    }
  } finally {
    weir.kill();
    await exited;
  }
}

test("the SDK brings neither the service nor MongoDB's driver", () => {
  const ours = Object.keys(installed(app)).filter((path) => /node_modules\/.*(weir|mongo|bson)/.test(path));
  expect(ours).toEqual(["node_modules/@weir/sdk"]);
});

test("the SDK's types resolve from ES modules and CommonJS", async () => {
  const files = ["typed.mts", "typed.cts"];
  for (const file of files) writeFileSync(join(app, file), IMPORTS + PROGRAM);
  const flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "node20"];
  expect(
    await run(app, process.execPath, join(ROOT, "node_modules/typescript/bin/tsc"), ...flags, ...files),
  ).toBe("");
});

test("the service installs from its tarball, with its own copy of the SDK", async () => {
  const folder = await install(serviceTarball);
  const copies = Object.entries(installed(folder)).filter(([path]) => path.endsWith("@weir/sdk"));
  expect(copies.map(([, { inBundle }]) => inBundle)).toEqual([true]);
  await expectToServe(folder);
});

test("the service installs globally from its tarball", async () => {
  await expectToServe(await install("--global", serviceTarball), "bin/weir");
});

test("the repository installs from a git URL, and gives the weir command", async () => {
  // A repository of the working tree, so that changes are tested before they are committed.
  const repository = temporaryFolder();
  const files = await run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of files.split("\0")) {
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(repository, file));
  }
  const git = (...args: string[]) =>
    run(repository, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", ...args);
  await git("init");
  await git("add", ".");
  await git("commit", "--quiet", "--no-gpg-sign", "--message", "Snapshot");
  await expectToServe(await install(`git+${pathToFileURL(repository).href}`));
});
