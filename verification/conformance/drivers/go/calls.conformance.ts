import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "@jest/globals";
import { ROOT, startService } from "../../../../integration-tests/support/index.js";
import { findLanguages } from "../../languages.js";

const go = findLanguages().find(({ name }) => name === "go");

(go ? test : test.skip)(
  "the Go SDK's own tests pass against the service",
  async () => {
    const env = { ...go?.env, WEIR_TEST_ADDRESS: (await startService()).grpcAddress };
    const words = "-C sdk-go test -count=1 -vet=off -timeout=90s -v -run TestAgainstTheService .".split(" ");
    const printed = await promisify(execFile)("go", words, { cwd: ROOT, env }).then(
      ({ stdout }) => stdout,
      (error: unknown) => `${String(error)}\n${(error as { stdout: string }).stdout}`,
    );
    expect(printed).toMatch(/--- PASS: TestAgainstTheService.*\nPASS\n/s);
  },
  180_000,
);
