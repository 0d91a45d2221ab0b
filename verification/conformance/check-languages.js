// Runs each language's own checks, then the conformance suite.
const { spawnSync } = require("node:child_process");
const { existsSync, readdirSync, readFileSync, statSync } = require("node:fs");
const { join } = require("node:path");
const { findLanguages } = require("./languages.js");

const root = join(__dirname, "../..");

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(message);
  process.exit(1);
}

/**
 * @param {string[]} command
 * @param {NodeJS.ProcessEnv} env
 * @returns {void}
 */
function run(command, env) {
  console.log(`--- ${command.join(" ")}`);
  const { status, error } = spawnSync(command[0], command.slice(1), { cwd: root, env, stdio: "inherit" });
  if (status !== 0) fail(`Failed: ${command.join(" ")}\n${error?.message ?? ""}`);
}

/**
 * The content of every file at or under this path.
 * @param {string} path
 * @returns {[string, string][]}
 */
function contents(path) {
  const absolute = join(root, path);
  if (!existsSync(absolute)) return [];
  if (statSync(absolute).isFile()) return [[path, readFileSync(absolute, "latin1")]];
  return readdirSync(absolute).flatMap((name) => contents(join(path, name)));
}

/**
 * @param {import("./languages.js").Language} language
 * @returns {void}
 */
function check(language) {
  /** @type {(commands?: string[][]) => void} */
  const runAll = (commands = []) => commands.forEach((command) => run(command, language.env));
  const stubs = () => new Map((language.generated ?? []).flatMap(contents));
  runAll(language.setup);
  const before = stubs();
  runAll(language.generate);
  const after = stubs();
  const paths = [...new Set([...before.keys(), ...after.keys()])];
  const drifted = paths.filter((path) => before.get(path) !== after.get(path));
  if (drifted.length > 0) {
    fail(`These did not match proto/, and have been generated again. Commit them:\n${drifted.join("\n")}`);
  }
  [language.build, language.lint, language.typecheck, language.test].forEach((phase) => runAll(phase));
}

const languages = findLanguages(process.argv.slice(2));
languages.forEach(check);
run([process.execPath, require.resolve("jest/bin/jest"), "-c", "verification/conformance/jest.config.js"], {
  ...process.env,
  WEIR_LANGUAGES: languages.map(({ name }) => name).join(),
});
