import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, jest, test } from "@jest/globals";

// Otherwise these tests would fail on Alpine, for which nothing is fetched.
jest.mock("./system.js", () => ({ downloadSettings: async () => ({}) }));
const { findMongod } = jest.requireActual<typeof import("./find.js")>("./find.js");

let home: string;
let env: NodeJS.ProcessEnv;
let stderr: string;

beforeEach(() => {
  home = mkdtempSync(join(tmpdir(), "weir-test-"));
  env = { PATH: join(home, "bin"), XDG_CACHE_HOME: home };
  mkdirSync(join(home, "bin"));
  stderr = "";
  jest.spyOn(process.stderr, "write").mockImplementation((text) => ((stderr += String(text)), true));
});
afterEach(() => {
  jest.restoreAllMocks();
  rmSync(home, { recursive: true });
});

function program(name: string, script: string) {
  const path = join(home, "bin", name);
  writeFileSync(path, `#!/bin/sh\nPATH=/usr/bin:/bin:$PATH\n${script}\n`, { mode: 0o755 });
  return path;
}
const mongod = (version: string, name = "mongod") => program(name, `echo db version v${version}`);
const micromamba = (exitCode = 0) =>
  program(
    "micromamba",
    `echo ran >> "${home}/installs"; mkdir -p "$4/bin"; cp "${mongod("7.0.1", "packaged")}" "$4/bin/mongod"; exit ${exitCode}`,
  );
const cached = () => join(home, "weir/mongodb-7.0/bin/mongod");

test("a named mongod comes before the one on the PATH", async () => {
  const installed = mongod("8.0.4");
  const named = mongod("10.0.0", "other");
  expect(await findMongod(undefined, env)).toBe(installed);
  expect(await findMongod(named, env)).toBe(named);
});

test("a named mongod that cannot serve is an error", async () => {
  await expect(findMongod(mongod("6.0.9"), env)).rejects.toThrow("is MongoDB 6.0.9, and Weir needs 7.0");
  await expect(findMongod(join(home, "absent"), env)).rejects.toThrow(/Cannot run .*absent/);
  await expect(findMongod(program("other", "echo hello"), env)).rejects.toThrow("is not a mongod");
});

test("an old mongod on the PATH is named, and passed over", async () => {
  const old = mongod("4.4.2");
  micromamba();
  expect(await findMongod(undefined, env)).toBe(cached());
  expect(stderr).toContain(`${old} is MongoDB 4.4.2`);
});

test("callers at the same time, and later ones, share one installation", async () => {
  micromamba();
  const found = await Promise.all([findMongod(undefined, env), findMongod(undefined, env)]);
  expect([...found, await findMongod(undefined, env)]).toEqual([cached(), cached(), cached()]);
  expect(readFileSync(join(home, "installs"), "utf8")).toBe("ran\n");
});

test("what a broken installation left is never used, and the next one removes it", async () => {
  micromamba(1);
  await expect(findMongod(undefined, env)).rejects.toThrow("Could not get MongoDB from conda-forge");
  micromamba();
  expect(await findMongod(undefined, env)).toBe(cached());
  expect(readFileSync(join(home, "installs"), "utf8")).toBe("ran\nran\n");
  expect(readdirSync(join(home, "weir"))).toEqual(["mongodb-7.0"]);
});
