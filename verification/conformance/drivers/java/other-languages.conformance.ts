import { execFile, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, describe, expect, test } from "@jest/globals";
import {
  afterFile,
  ROOT,
  type Service,
  startService,
  stubs,
} from "../../../../integration-tests/support/index.js";
import { findLanguages } from "../../languages.js";

const java = findLanguages().find(({ name }) => name === "java");

(java ? describe : describe.skip)("the page on other languages", () => {
  let service: Service;
  beforeAll(async () => {
    service = await startService();
  });

  async function greet(input: object): Promise<{ state: unknown; failure: string | undefined }> {
    const task = { handler: "greet", retry: { maxAttempts: 1 } };
    const { run } = await stubs(service).workflows.dispatch({
      target: {
        case: "definition",
        value: { name: "greeting", steps: [{ kind: { case: "task", value: task } }] },
      },
      initialState: { case: "inputJson", value: JSON.stringify(input) },
      wait: { seconds: 55n },
    });
    return { state: JSON.parse(run?.stateJson ?? ""), failure: run?.failure?.message };
  }

  // First, because the Java worker would go on to take its task.
  test("has a curl worker that completes a task", async () => {
    const page = readFileSync(join(ROOT, "docs/workers.md"), "utf8");
    const script = /```bash\n(.*?)```/s.exec(page)?.[1] ?? "";
    const options = { env: { ...java?.env, WEIR_URL: service.httpUrl }, timeout: 60_000 };
    const name = 'Zoë "Z"';
    const [{ state }] = await Promise.all([
      greet({ name }),
      promisify(execFile)("bash", ["-c", script], options),
    ]);
    expect(state).toEqual({ name, text: `Hello, ${name}` });
  }, 120_000);

  test("has a Java worker that reports results and failures", async () => {
    const classPath = ["classes", "dependency/*"].map((part) => join(ROOT, "examples/java/dist", part));
    const worker = spawn("java", ["-cp", classPath.join(delimiter), "Worker"], {
      env: { ...java?.env, WEIR_ADDRESS: service.grpcAddress },
      stdio: ["ignore", "ignore", "inherit"],
    });
    afterFile(() => worker.kill("SIGKILL"));
    expect((await greet({ name: "Zoë 🌊" })).state).toEqual({ name: "Zoë 🌊", text: "Hello, Zoë 🌊" });
    expect((await greet({})).failure).toContain("the state has no name");
  }, 120_000);
});
