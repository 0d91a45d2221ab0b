import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { temporaryFolder, WeirProcess } from "../support/index.js";
import { emptyMirror } from "./mirror.js";

/** Starts `weir dev` on a system that claims to be another and has no mongod, with a mirror that has none either. */
async function devOn(arch: string, id: string, release: string) {
  const folder = temporaryFolder();
  const pretend = join(folder, "pretend.js");
  writeFileSync(
    pretend,
    `const [os, fs] = [require("node:os"), require("node:fs").promises];
     Object.assign(os, { arch: () => "${arch}", platform: () => "linux" });
     const { readFile } = fs;
     fs.readFile = async (path, ...rest) =>
       /-release$/.test(path) ? 'ID=${id}\\nVERSION_ID="${release}"\\n' : readFile(path, ...rest);`,
  );
  const { env, asked } = await emptyMirror();
  const weir = new WeirProcess(["dev"], {
    PATH: folder,
    HOME: folder,
    XDG_CACHE_HOME: folder,
    WEIR_DATA_DIR: join(folder, "data"),
    NODE_OPTIONS: `--require ${JSON.stringify(pretend)}`,
    ...env,
  });
  expect(await weir.exited).toBe(1);
  return { asked: [...new Set(asked)], output: weir.output };
}

test.each([
  ["arm64", "12", "aarch64-ubuntu2204"],
  ["arm64", "11", "aarch64-ubuntu2004"],
  ["x64", "12", "x86_64-debian12"],
])("Debian on %s, release %s, asks for a build that MongoDB makes", async (arch, release, build) => {
  const { asked } = await devOn(arch, "debian", release);
  expect(asked).toEqual([expect.stringMatching(`^/linux/mongodb-linux-${build}-7\\.0\\.\\d+\\.tgz$`)]);
});

test("Alpine asks for nothing, and is told what to do", async () => {
  const { asked, output } = await devOn("x64", "alpine", "3.21.0");
  expect(asked).toEqual([]);
  expect(output).toMatch(/^error: MongoDB makes no build for Alpine\..*WEIR_MONGODB_URI/m);
});
