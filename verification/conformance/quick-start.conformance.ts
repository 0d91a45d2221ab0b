import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "@jest/globals";
import { ROOT, startService, temporaryFolder } from "../../integration-tests/support/index.js";
import { findLanguages } from "./languages.js";

const languages = findLanguages();
if (!languages.some(({ quickStart }) => quickStart))
  test.skip("none of these languages has a quick start", () => {});

for (const { name, env, quickStart } of languages) {
  if (!quickStart) continue;
  test(`the quick start for ${name} is short, and runs`, async () => {
    const { page, fence, file, run, prints } = quickStart;
    const [, afterFence = ""] = readFileSync(join(ROOT, page), "utf8").split(`\`\`\`${fence}\n`);
    const [code = ""] = afterFence.split("```");
    expect(code.trimEnd().split("\n").length).toBeLessThan(30);

    const path = join(temporaryFolder(), file);
    writeFileSync(path, code);
    const WEIR_ADDRESS = (await startService()).grpcAddress;
    const options = { cwd: ROOT, env: { ...env, WEIR_ADDRESS }, timeout: 100_000 };
    const { stdout } = await promisify(execFile)(run[0], [...run.slice(1), path], options);
    expect(stdout).toBe(prints);
  }, 120_000);
}
