// Does all that needs the network, then runs main.ts on Node 24 without one.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { findMongod } from "@weir/service/dist/mongod/index.js";
import { parseOptions, USAGE } from "./options.js";
import { BENCH, IS_ROOT, ROOT, type Tool, toolBinary, toolPrefix, TOOLS } from "./paths.js";

const NODE = toolBinary("node");
const env = { ...process.env, PATH: `${dirname(NODE)}:${process.env.PATH}` };

function run(command: string, args: string[]): void {
  const { status, error } = spawnSync(command, args, { cwd: BENCH, env, stdio: ["ignore", 2, 2] });
  if (status !== 0)
    throw new Error(`Set-up failed at: ${command} ${args.join(" ")}\n${error?.message ?? ""}`);
}

/** The record is written last, so an interrupted installation is done again. */
function installOnce(folder: string, wanted: string, install: () => void): void {
  const record = join(folder, ".installed");
  if (existsSync(record) && readFileSync(record, "utf8") === wanted) return;
  console.error(`Installing into ${folder}`);
  rmSync(folder, { recursive: true, force: true });
  install();
  writeFileSync(record, wanted);
}

function installTool(tool: Tool): void {
  const prefix = toolPrefix(tool);
  const args = ["create", "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", TOOLS[tool]];
  installOnce(prefix, TOOLS[tool], () => run("micromamba", args));
}

function buildPeers(): void {
  installOnce(join(BENCH, "node_modules"), readFileSync(join(BENCH, "package-lock.json"), "utf8"), () =>
    run("npm", ["ci", "--ignore-scripts", "--no-audit", "--no-fund"]),
  );
  run(NODE, [join(ROOT, "node_modules/typescript/bin/tsc"), "-b", "peers"]);
}

async function launch(args: string[]): Promise<void> {
  const options = parseOptions(args);
  if (options.command === "help") return console.log(USAGE);
  if (process.platform !== "linux") throw new Error("The benchmark needs Linux, for its network namespace.");

  const systems = options.command === "compare" ? options.systems : [];
  installTool("node");
  for (const { tool } of systems) if (tool) installTool(tool);
  if (systems.some(({ peer }) => peer)) buildPeers();
  const mongod = await findMongod(process.env.WEIR_MONGOD);

  const namespaces = IS_ROOT ? ["--net"] : ["--net", "--map-current-user", "--keep-caps"];
  const script = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"';
  const { status, error } = spawnSync(
    "unshare",
    [...namespaces, "sh", "-c", script, "sh", NODE, join(__dirname, "main.js"), ...args],
    { stdio: "inherit", env: { ...env, WEIR_MONGOD: mongod } },
  );
  if (error) throw error;
  process.exitCode = status ?? 1;
}

launch(process.argv.slice(2)).catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
