import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "@jest/globals";
import { ROOT, startService, temporaryFolder } from "../../../../integration-tests/support/index.js";
import { findLanguages } from "../../languages.js";

const python = findLanguages().find(({ name }) => name === "python");

(python ? test : test.skip)(
  "the Python manual's examples print what they say, with the SDK installed from its wheel",
  async () => {
    const cwd = temporaryFolder();
    const run = async (args: string[], env = {}): Promise<string> => {
      const options = { cwd, env: { ...python?.env, ...env }, timeout: 100_000 };
      return (await promisify(execFile)(join(ROOT, "sdk-python/dist/venv/bin/python"), args, options)).stdout;
    };
    await run([
      "-m",
      "pip",
      "wheel",
      "--no-index",
      "--no-deps",
      "--no-build-isolation",
      join(ROOT, "sdk-python"),
    ]);
    await run(["-m", "pip", "install", "--no-index", "--no-deps", "--target", "site", ...readdirSync(cwd)]);
    expect(readdirSync(join(cwd, "site/weir"))).toContain("py.typed");

    const page = readFileSync(join(ROOT, "docs/sdk-python.md"), "utf8");
    const code = [...page.matchAll(/```python\n(.*?)```/gs)].map(([, block]) => block).join("\n");
    const promised = [...code.matchAll(/# → (.*)/g)].map(([, line]) => line);
    const env = { WEIR_ADDRESS: (await startService()).grpcAddress, PYTHONPATH: "site" };
    const printed = await run(["-c", `import weir; print(weir.__file__)\n${code}`], env);
    expect(printed.trimEnd().split("\n")).toEqual([expect.stringContaining("/site/weir/"), ...promised]);
  },
  180_000,
);
