// Replaces the compiled entry of the client commands with a bundle, which spares each of them loading 200 files.
const { renameSync } = require("node:fs");
const { join } = require("node:path");

const root = join(__dirname, "..");
const target = join(root, "service", "dist", "cli", "client", "index.js");
// A command that starts meanwhile must not read half a file.
const partial = `${target}.${process.pid}`;

require("esbuild").buildSync({
  absWorkingDir: root,
  entryPoints: ["service/src/cli/client/index.ts"],
  outfile: partial,
  // Only from the source can unused exports be dropped.
  alias: { "@weir/sdk": "./sdk-ts/src" },
  // main.js must know the same UsageError. Few commands need yaml, and none the loader.
  external: ["*/exit.js", "yaml", "@grpc/proto-loader"],
  bundle: true,
  minify: true,
  platform: "node",
  target: "node20",
  // Libraries that come in both forms can be trimmed only as ES modules.
  mainFields: ["module", "main"],
  logLevel: "warning",
});
renameSync(partial, target);
