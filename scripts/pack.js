// `npm run pack [-- folder]`: builds, and writes the tarballs of the SDK and the service, by default to dist/.
const { execSync } = require("node:child_process");
const { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } = require("node:fs");
const { tmpdir } = require("node:os");
const { join, resolve } = require("node:path");

require("./setup.js");

const root = join(__dirname, "..");
const destination = resolve(process.argv[2] ?? join(root, "dist"));

/**
 * Copies a workspace's built files to a folder, under this manifest.
 * @param {string} workspace
 * @param {object} manifest
 * @param {string} folder
 * @returns {void}
 */
function stage(workspace, manifest, folder) {
  const filter = (/** @type {string} */ path) => !/\.(tsbuildinfo|js\.map)$/.test(path);
  cpSync(join(root, workspace, "dist"), join(folder, "dist"), { recursive: true, filter });
  writeFileSync(join(folder, "package.json"), JSON.stringify(manifest, null, 2));
}

/**
 * @param {string} folder
 * @returns {void}
 */
function pack(folder) {
  const env = { ...process.env, npm_config_pack_destination: destination };
  const name = execSync("npm pack --loglevel=error", { cwd: folder, env, encoding: "utf8" });
  console.log(join(destination, name.trim()));
}

const [sdk, service] = ["sdk-ts", "service"].map((workspace) =>
  JSON.parse(readFileSync(join(root, workspace, "package.json"), "utf8")),
);
const staging = mkdtempSync(join(tmpdir(), "weir-pack-"));
try {
  mkdirSync(destination, { recursive: true });
  stage("sdk-ts", sdk, join(staging, "sdk"));
  pack(join(staging, "sdk"));

  // The SDK's name may be anyone's on a registry, so the service carries its own copy. npm expects a
  // bundled package's dependencies in the bundle too, so they become the service's.
  const dependencies = { ...sdk.dependencies, ...service.dependencies };
  stage("service", { ...service, dependencies, bundleDependencies: [sdk.name] }, join(staging, "service"));
  stage("sdk-ts", { ...sdk, dependencies: {} }, join(staging, "service", "node_modules", sdk.name));
  pack(join(staging, "service"));
} finally {
  rmSync(staging, { recursive: true, force: true });
}
