// Does without an engine what the image and compose.stack.yaml do: builds, starts two replicas and the example
// worker from the result, and completes a run. Compose checks its files too, if it is installed.
/* global fetch */
const assert = require("node:assert/strict");
const { execFileSync, spawn, spawnSync } = require("node:child_process");
const { once } = require("node:events");
const { mkdtempSync, readFileSync, rmSync, writeFileSync } = require("node:fs");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { createInterface } = require("node:readline");

const dockerfile = readFileSync(join(__dirname, "Dockerfile"), "utf8");
/** @type {(name: string) => string} */
const instruction = (name) => new RegExp(`^${name} (.*)$`, "m").exec(dockerfile)[1];
const entrypoint = JSON.parse(instruction("ENTRYPOINT"));

const folder = mkdtempSync(join(tmpdir(), "weir-image-"));
const app = join(folder, "app");
/** @type {import("node:child_process").ChildProcess[]} */
const started = [];

/** @returns {void} */
function checkComposeFiles() {
  const [program, ...args] =
    [["docker", "compose"], ["docker-compose"]].find(
      ([name, ...words]) => spawnSync(name, [...words, "version"]).status === 0,
    ) ?? [];
  if (!program) return console.log("Compose is not installed, so its files were NOT checked.");
  for (const file of ["compose.yaml", "compose.stack.yaml"])
    execFileSync(program, [...args, "--file", join(__dirname, file), "config", "--quiet"], {
      stdio: "inherit",
    });
  console.log("The Compose files are valid.");
}

/**
 * @param {string[]} command
 * @param {NodeJS.ProcessEnv} env
 * @returns {import("node:child_process").ChildProcess}
 */
function start([program, ...args], env) {
  const child = spawn(program, args, {
    cwd: app,
    env,
    stdio: ["ignore", "pipe", "inherit"],
    timeout: 120_000,
  });
  started.push(child);
  return child;
}

/**
 * @param {NodeJS.ProcessEnv} env
 * @returns {Promise<{ grpcPort: number, httpPort: number }>}
 */
async function startReplica(env) {
  const replica = start([...entrypoint, ...JSON.parse(instruction("CMD"))], env);
  for await (const line of createInterface(replica.stdout))
    if (line.includes('"listening"')) return JSON.parse(line);
  throw new Error("A replica ended before it listened.");
}

/**
 * @param {string} mongodbUri
 * @returns {Promise<void>}
 */
async function completeRun(mongodbUri) {
  const variables = instruction("ENV").split(" ");
  const env = {
    ...Object.fromEntries(variables.map((pair) => pair.split("="))),
    PATH: process.env.PATH,
    WEIR_MONGODB_URI: mongodbUri,
    // No container keeps these ports to itself.
    WEIR_HOST: "127.0.0.1",
    WEIR_GRPC_PORT: "0",
    WEIR_HTTP_PORT: "0",
  };
  const [program, ...args] = [...entrypoint, "token", "create", "check", "--namespaces=default"];
  /** @type {(role: string) => string} */
  const tokenFor = (role) =>
    execFileSync(program, [...args, `--roles=${role}`], { cwd: app, env, encoding: "utf8" });
  writeFileSync(join(folder, "token"), tokenFor("work"));

  const replicas = await Promise.all([startReplica(env), startReplica(env)]);
  const WEIR_ADDRESS = replicas.map(({ grpcPort }) => `127.0.0.1:${grpcPort}`).join();
  start(["node", "docker/example-worker.js", join(folder, "token")], { PATH: env.PATH, WEIR_ADDRESS });

  const definition = { name: "greeting", steps: [{ task: { handler: "greet" } }] };
  /** @type {(token: string) => Promise<Response>} */
  const dispatch = (token) =>
    fetch(`http://127.0.0.1:${replicas[1].httpPort}/weir.v1.WorkflowService/Dispatch`, {
      method: "POST",
      headers: { "content-type": "application/json", authorization: `Bearer ${token}` },
      body: JSON.stringify({ definition, input: { name: "Ada" }, wait: "30s" }),
    });
  assert.equal((await dispatch("")).status, 401);
  const { run } = await (await dispatch(tokenFor("dispatch"))).json();
  assert.equal(JSON.parse(run.stateJson).text, "Hello, Ada");

  for (const child of started.toReversed()) {
    child.kill("SIGTERM");
    assert.deepEqual(await once(child, "exit"), [0, null]);
  }
  console.log("The image's files completed a run on two replicas, and stopped cleanly.");
}

/** @returns {Promise<void>} */
async function main() {
  let mongodb;
  try {
    checkComposeFiles();
    execFileSync("sh", [join(__dirname, "build.sh"), app], { stdio: "inherit" });
    const { findMongod, startLocalMongodb } = require("../service/dist/mongod/index.js");
    mongodb = await startLocalMongodb(await findMongod(process.env.WEIR_MONGOD), join(folder, "mongodb"));
    await completeRun(mongodb.uri);
  } finally {
    for (const child of started) child.kill("SIGKILL");
    await mongodb?.stop();
    rmSync(folder, { recursive: true, force: true });
  }
}

void main();
