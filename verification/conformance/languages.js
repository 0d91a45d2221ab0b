// Finds the languages by their folders, and reads their manifests.
const { existsSync, readdirSync, readFileSync } = require("node:fs");
const { delimiter, join } = require("node:path");

const root = join(__dirname, "../..");
const drivers = join(__dirname, "drivers");

/** @type {typeof import("./languages.js").findLanguages} */
function findLanguages(only = process.env.WEIR_LANGUAGES?.split(",").filter(Boolean) ?? []) {
  const known = readdirSync(drivers).filter((name) => existsSync(join(drivers, name, "driver.json")));
  const unknown = only.find((name) => !known.includes(name));
  if (unknown) throw new Error(`There is no language "${unknown}", only ${known.join(", ")}.`);
  return (only.length > 0 ? only : known).map((name) => {
    const manifest = JSON.parse(readFileSync(join(drivers, name, "driver.json"), "utf8"), (_key, value) =>
      typeof value === "string" ? value.split("{root}").join(root) : value,
    );
    const PATH = `${join(root, "node_modules", ".bin")}${delimiter}${process.env.PATH}`;
    // A developer's own settings would otherwise become the defaults of every client.
    const unset = { WEIR_NAMESPACE: undefined, WEIR_TOKEN: undefined };
    return { ...manifest, name, env: { ...process.env, ...unset, PATH, ...manifest.env } };
  });
}

module.exports = { findLanguages };
