import { beforeAll, describe, expect, test } from "@jest/globals";
import { type Service, startService } from "../../integration-tests/support/index.js";
import { type Client, EACH_DRIVER, type Fields } from "./support/driver.js";
import {
  chunksOf,
  fail,
  type Scripted,
  type ScriptOptions,
  sha256Of,
  startScript,
  step,
  streamOf,
  write,
} from "./support/scripts.js";
import { define, serve } from "./support/workflows.js";

let service: Service;
beforeAll(async () => {
  service = await startService();
});

describe.each(EACH_DRIVER)("%s", (_name, driver) => {
  let client: Client;
  beforeAll(async () => {
    client = await driver.connect(service.grpcAddress);
  });
  const begin = (script: Fields[], options?: ScriptOptions): Promise<Scripted> =>
    startScript({ service, driver, client }, script, options);

  test("a stream has any JSON in order, and resumes after any position", async () => {
    const chunks = ["é", { a: [1] }, null, 0, "last"];
    const { runId } = await begin([
      write(chunks[0]),
      step("s", chunks.slice(1, 4).map(write)),
      write(chunks[4]),
    ]);
    const items = await streamOf(client, runId);
    expect(chunksOf(items)).toEqual(chunks);
    for (const [index, { position }] of items.entries())
      expect(await streamOf(client, runId, position)).toEqual(items.slice(index + 1));
  });

  test("a later reader never sees what a failed try wrote", async () => {
    const agent = await begin([
      step("s", [write("a"), fail("again", { times: 1 }), write("b")], { maxAttempts: 2 }),
    ]);
    await agent.results();
    expect(chunksOf(await streamOf(client, agent.runId))).toEqual(["a", "b"]);
  });

  test("the stream of a run that does not exist is an error", async () => {
    await expect(streamOf(client, "nope")).rejects.toMatchObject({ type: "call", code: "not_found" });
  });

  test("a handler and a caller read each other's artifacts, and a child reads its parent's", async () => {
    const child = await define(service, { task: { handler: "script" } });
    await serve(client, child);
    const load = { do: "load", name: "question" };
    const script = [
      load,
      { do: "save", name: "answer", text: "né" },
      { do: "run", workflow: child, value: { script: [load] } },
    ];
    const agent = await begin(script, { slots: 0 });
    const { runId } = agent;
    await client("writeArtifact", { runId, name: "question", text: "why?", contentType: "text/markdown" });
    await serve(client, agent.workflow);
    expect(await agent.results()).toMatchObject(["why?", 3, { results: ["why?"] }]);
    expect(await client("readArtifact", { runId, name: "answer" })).toEqual({ text: "né" });
    expect((await agent.status())?.artifacts).toMatchObject([
      { name: "answer" },
      { name: "question", contentType: "text/markdown" },
    ]);
  });

  test("an artifact may be empty or larger than a request, and one that does not fit the budget changes nothing", async () => {
    const workflow = await define(service, { waitForSignal: { name: "go" } });
    const { runId } = await client("dispatch", { workflow, inputJson: "{}", maxArtifactBytes: 9_000_000 });
    const file = { runId, name: "file", contentType: "text/plain" };
    await expect(client("readArtifact", file)).rejects.toMatchObject({ type: "call", code: "not_found" });
    const large = Array.from({ length: 1_000_000 }, (_, n) => String(n).padStart(9)).join("");
    for (const text of ["", large]) {
      expect(await client("writeArtifact", { ...file, text })).toEqual({
        sizeBytes: text.length,
        sha256: sha256Of(text),
      });
      await expect(client("writeArtifact", { ...file, text: `${large}!` })).rejects.toMatchObject({
        type: "budget",
        budget: { limitName: "max_artifact_bytes", limit: 9_000_000 },
      });
      expect(sha256Of((await client("readArtifact", file)).text as string)).toBe(sha256Of(text));
    }
  });
});
