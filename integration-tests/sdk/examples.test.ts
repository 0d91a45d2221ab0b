import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "@jest/globals";
import { startProvider } from "../../examples/src/support/provider.js";
import { supportScript } from "../../examples/src/support/script.js";
import { runProgram } from "../examples/run-program.js";
import { afterFile, ROOT, type Service, startService, temporaryFolder } from "../support/index.js";

let service: Service;
let model: Record<string, string>;
beforeAll(async () => {
  service = await startService();
  const { baseUrl, close } = await startProvider(supportScript);
  afterFile(close);
  model = { OPENAI_BASE_URL: baseUrl, OPENAI_API_KEY: "none", OPENAI_MODEL: "scripted" };
});

/** Also proves that the program ends by itself. */
function node(args: string[], cwd = ROOT) {
  return runProgram(
    process.execPath,
    args,
    { WEIR_ADDRESS: service.grpcAddress, WEIR_HTTP_URL: service.httpUrl, ...model },
    cwd,
  );
}

test("the quick start publishes its article", async () => {
  expect(await node(["examples/dist/quick-start.js"])).toBe("ALL ABOUT WEIRS\n");
});

test("the README shows the quick start as it is", () => {
  const [readme, source] = ["README.md", "examples/src/quick-start.ts"].map((path) =>
    readFileSync(join(ROOT, path), "utf8"),
  );
  expect(readme).toContain(source);
});

test.each(["sdk-typescript.md", "agents.md", "adapters.md"])(
  "%s compiles against the built package, and prints what it says",
  async (page) => {
    const manual = readFileSync(join(ROOT, "docs", page), "utf8");
    const program = [...manual.matchAll(/^```ts\n(.*?)^```/gms)].map(([, code]) => code).join("\n");
    const promised = [...program.matchAll(/\/\/ → (.*)/g)].map(([, line]) => line);
    const folder = temporaryFolder();
    symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"), "junction");
    writeFileSync(join(folder, "manual.mts"), program);
    const flags = ["--strict", "--skipLibCheck", "--module", "node20", "--types", "node"];
    await node(["node_modules/typescript/bin/tsc", ...flags, "manual.mts"], folder);
    expect((await node(["manual.mjs"], folder)).trimEnd().split("\n")).toEqual(promised);
  },
  120_000,
);
