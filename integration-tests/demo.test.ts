import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { openDatabase } from "./robustness/helpers.js";
import { afterFile, mongodBinary, mongodbUri, ROOT, temporaryFolder } from "./support/index.js";

function folderOf(files: Record<string, string | Buffer>) {
  const folder = temporaryFolder();
  mkdirSync(join(folder, "below"));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

async function demo(given: string[], interruptAt?: string, mongod = mongodBinary) {
  const scratch = temporaryFolder();
  const args = mongod ? given : ["--mongodb-uri", mongodbUri, ...given];
  const child = spawn(process.execPath, [join(ROOT, "examples/dist/demo/main.js"), ...args], {
    env: {
      ...process.env,
      TMPDIR: scratch,
      WEIR_MONGOD: mongod || join(scratch, "none"),
      WEIR_MONGODB_URI: "must be ignored",
    },
    // A process group of its own, which can be signalled as a terminal does on Ctrl-C.
    detached: true,
  });
  afterFile(() => child.kill());
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text: string) => {
      output += text;
      if (interruptAt === undefined || !output.includes(interruptAt)) return;
      interruptAt = undefined;
      process.kill(-child.pid!, "SIGINT");
    });
  }
  const [code] = await once(child, "close");
  return { code, output, leftBehind: readdirSync(scratch) };
}

test("reports on the files that it is given, repeats a dispatch, and stops a runaway", async () => {
  const { code, output, leftBehind } = await demo([
    folderOf({
      "a.txt": "Salmon climb the ladder. Salmon rest.",
      "below/b.md": "żółtość żółtość",
      "c\u001b[2J.txt": "",
      "d.png": Buffer.from([0x89, 0x50, 0, 0xff]),
    }),
  ]);
  expect(output).toContain("Skipping d.png: not UTF-8 text");
  expect(output).toMatch(/waiting_for_signal +approval +cost 5\/10, agents 3\/3/);
  expect(output).toMatch(/Report on [23] of 3 files/);
  expect(output).toContain("6 words  a.txt  (salmon, ladder)");
  expect(output).toContain("2 words  below/b.md  (żółtość)");
  expect(output).toContain("0 words  c\\u{1b}[2J.txt");
  expect(output).toContain("same run: true, created: false");
  expect(output).toContain("max_cost_units is 20, and it needed 23");
  expect({ code, leftBehind }).toEqual({ code: 0, leftBehind: [] });
});

test("reads the project's docs by default, and given a URI needs no mongod and leaves no database", async () => {
  const demoDatabases = async () =>
    (
      await openDatabase("admin").command({
        listDatabases: 1,
        nameOnly: true,
        filter: { name: /^weir_demo_/ },
      })
    ).databases;
  const before = await demoDatabases();
  expect(await demo([], undefined, "")).toMatchObject({
    code: 0,
    output: expect.stringMatching(/words {2}sdk-typescript\.md/),
  });
  expect(await demoDatabases()).toEqual(before);
});

test.each(["Starting Weir", "1. A planner"])("cleans up after Ctrl-C at %s", async (moment) => {
  expect(await demo([], moment)).toMatchObject({ code: 130, leftBehind: [] });
});

test.each([
  [() => join(temporaryFolder(), "missing"), "there is no folder"],
  [() => __filename, "is not a folder"],
  [() => folderOf({}), "holds no text files"],
  [() => folderOf({ "a.bin": "\0" }), "skipped a.bin: not UTF-8 text"],
])("explains a folder that it cannot use: %#", async (folder, message) => {
  expect(await demo([folder()])).toEqual({
    code: 1,
    output: expect.stringContaining(message),
    leftBehind: [],
  });
});
