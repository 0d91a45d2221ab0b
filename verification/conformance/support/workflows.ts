import { randomUUID } from "node:crypto";
import { fromJson, type JsonObject } from "@bufbuild/protobuf";
import { type RunEvent, WorkflowSchema } from "@weir/sdk/proto";
import { type Service, stubs } from "../../../integration-tests/support/index.js";
import type { Client, Fields } from "./driver.js";

/** Registers these steps without any SDK. The name that it returns is also the workflow's queue. */
export function define(service: Service, ...steps: JsonObject[]): Promise<string> {
  return defineWith(service, { steps });
}

export async function defineWith(service: Service, fields: JsonObject): Promise<string> {
  const name = randomUUID();
  const definition = fromJson(WorkflowSchema, { name, queue: name, ...fields });
  await stubs(service).workflows.registerWorkflow({ definition });
  return name;
}

export async function start(client: Client, workflow: string, input: Fields = {}): Promise<string> {
  return (await client("dispatch", { workflow, inputJson: JSON.stringify(input) })).runId as string;
}

export async function stateOf(client: Client, runId: unknown): Promise<unknown> {
  return JSON.parse((await client("result", { runId })).stateJson as string);
}

/** Starts a worker, and returns what stops it. */
export async function serve(
  client: Client,
  queue: string,
  concurrency = 8,
): Promise<(graceMs?: number) => Promise<unknown>> {
  const worker = randomUUID();
  await client("startWorker", { worker, queue, concurrency });
  return (graceMs = 30_000) => client("stopWorker", { worker, graceMs });
}

export async function historyOf(service: Service, runId: string): Promise<RunEvent[]> {
  return (await stubs(service).workflows.listEvents({ run: { case: "runId", value: runId } })).events;
}
