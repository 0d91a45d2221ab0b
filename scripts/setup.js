// Makes a fresh clone ready to run: installs the packages if they are missing or stale, then builds.
const { spawnSync } = require("node:child_process");
const { chmodSync, existsSync, readFileSync } = require("node:fs");
const { join } = require("node:path");

const root = join(__dirname, "..");

/**
 * Runs a command with its output on stderr, and exits if it fails. A shell finds npm on Windows too.
 * @param {string} command
 * @returns {void}
 */
function run(command) {
  const { status } = spawnSync(command, { cwd: root, shell: true, stdio: ["ignore", 2, 2] });
  if (status === 0) return;
  console.error(`Set-up failed at: ${command}`);
  process.exit(status ?? 1);
}

/**
 * Whether npm's record of node_modules lists every package of the lock file that this platform needs.
 * @returns {boolean}
 */
function installed() {
  /** @type {(path: string) => Record<string, { version?: string, optional?: boolean }>} */
  const packages = (path) => (existsSync(path) ? JSON.parse(readFileSync(path, "utf8")).packages : {});
  const present = packages(join(root, "node_modules", ".package-lock.json"));
  return Object.entries(packages(join(root, "package-lock.json"))).every(
    ([path, { version, optional }]) =>
      !path.includes("node_modules/") || optional || (path in present && present[path]?.version === version),
  );
}

const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
if (major < 20 || (major === 20 && minor < 19)) {
  console.error(`Weir needs Node 20.19 or later, and this is ${process.versions.node}.`);
  process.exit(1);
}

if (!installed()) {
  console.error("Installing packages...");
  // No package needs its install script, and some would compile optional add-ons.
  run("npm ci --include=dev --ignore-scripts --no-audit --no-fund");
}
if (!existsSync(join(root, "service", "dist"))) console.error("Building...");
run("node node_modules/typescript/bin/tsc -b");
run("node scripts/bundle-cli.js");
run("node dashboard/build.js");
// npm links a command only if its file exists, and at install time it had not been built.
if (!existsSync(join(root, "node_modules", ".bin", "weir")))
  run("npm rebuild --silent --ignore-scripts @weir/service");
// npm does this only as it links, and the file may have been deleted and built anew since.
chmodSync(join(root, "service", "dist", "cli", "main.js"), 0o755);
