import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { runProgram } from "../examples/run-program.js";
import { temporaryFolder } from "../support/clean-up.js";

test("a git that is set to write CRLF, as on Windows, checks scripts and pages out with LF", async () => {
  const folder = temporaryFolder();
  const files = ["docker/build.sh", ".ci/run", "docs/access.md"];
  await runProgram("git", ["-c", "core.autocrlf=true", "checkout-index", `--prefix=${folder}/`, ...files]);
  expect(files.filter((file) => readFileSync(join(folder, file), "utf8").includes("\r"))).toEqual([]);
});
