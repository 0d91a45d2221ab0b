import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "@jest/globals";
import { ROOT, startService, temporaryFolder } from "../../../../integration-tests/support/index.js";
import { findLanguages } from "../../languages.js";

const go = findLanguages().find(({ name }) => name === "go");

const FRAME = `package main
import ("context"; "errors"; "fmt"; "strings"; "time"; weir "weir/sdk-go"; "weir/sdk-go/flow"; pb "weir/sdk-go/gen/weir/v1")
func main() {
  ctx := context.Background()
  client, _ := weir.NewClient(weir.Options{})
  _, err := countLimits(ctx, client)
  if err = errors.Join(err, example(ctx, client), refund(ctx, client), client.Shutdown(ctx)); err != nil { panic(err) }
}
`;

(go ? test : test.skip)(
  "the examples of the Go manual print what it says",
  async () => {
    const page = readFileSync(join(ROOT, "docs/sdk-go.md"), "utf8");
    // The first is the quick start, a program of its own.
    const blocks = [...page.matchAll(/```go\n(.*?)```/gs)].slice(1).map(([, code]) => code);
    const expected = [...page.matchAll(/\/\/ → (.*\n)/g)].map(([, line]) => line);
    const path = join(temporaryFolder(), "main.go");
    writeFileSync(path, [FRAME, ...blocks].join("\n"));
    const env = { ...go?.env, WEIR_ADDRESS: (await startService()).grpcAddress };
    const options = { cwd: ROOT, env, timeout: 100_000 };
    const { stdout } = await promisify(execFile)(
      "go",
      ["-C", "verification/conformance/drivers/go", "run", path],
      options,
    );
    expect([stdout, expected.length > 0]).toEqual([expected.join(""), true]);
  },
  120_000,
);
