import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { ROOT, startService } from "../../../../integration-tests/support/index.js";
import { findLanguages } from "../../languages.js";

const python = findLanguages().find(({ name }) => name === "python");
const folder = join(ROOT, "sdk-python/live_tests");
const files = readdirSync(folder).filter((name) => name.startsWith("test_"));

(python ? test : test.skip).each(files)(
  "the Python SDK's %s passes against a real service",
  async (file) => {
    const env = { ...python?.env, WEIR_ADDRESS: (await startService()).grpcAddress };
    const failures = await new Promise((resolve) =>
      execFile(
        join(ROOT, "sdk-python/dist/venv/bin/pytest"),
        ["-q", join(folder, file)],
        { env, timeout: 280_000 },
        (error, stdout) => resolve(error ? `${error.message}\n${stdout}` : ""),
      ),
    );
    expect(failures).toBe("");
  },
  300_000,
);
