import { createHash } from "node:crypto";
import type { JsonObject } from "@bufbuild/protobuf";
import { expect } from "@jest/globals";
import type { Run } from "@weir/sdk/proto";
import { eventually } from "../../../integration-tests/support/driver.js";
import { type Service, stubs } from "../../../integration-tests/support/index.js";
import type { Client, Driver, Fields } from "./driver.js";
import { defineWith, historyOf, serve, start, stateOf } from "./workflows.js";

export const step = (name: string, body: Fields[] = [], options: Fields = {}): Fields => ({
  do: "step",
  name,
  body,
  ...options,
});
export const parallel = (...body: Fields[]): Fields => ({ do: "parallel", body });
export const trying = (...body: Fields[]): Fields => ({ do: "try", body });
export const value = (given: unknown): Fields => ({ do: "value", value: given });
export const write = (chunk: unknown): Fields => ({ do: "write", value: chunk });
export const fail = (message: string, options: Fields = {}): Fields => ({ do: "fail", message, ...options });
export const ATTEMPT = { do: "attempt" };
export const HOLD = { do: "hold" };

export function sha256Of(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

export function digestOf(text: string): string {
  return sha256Of(text).slice(0, 16);
}

export interface ScriptOptions {
  task?: JsonObject;
  budget?: JsonObject;
  /** With 1, a handler that waits is suspended at once. With 0, no worker is started. */
  slots?: number;
}

/** A run of the handler `script`, on a queue of its own. */
export interface Scripted {
  runId: string;
  /** For the stubs' requests. */
  run: { case: "runId"; value: string };
  workflow: string;
  stop(): Promise<unknown>;
  results(): Promise<unknown[]>;
  status(): Promise<Run | undefined>;
  suspended(): Promise<void>;
  /** The names of the steps whose functions the driver has called. */
  calls(): unknown[];
  /** Of the steps that have ended, in that order. */
  keys(): Promise<string[]>;
}

export async function startScript(
  { service, driver, client }: { service: Service; driver: Driver; client: Client },
  script: Fields[],
  { task, budget = {}, slots = 8 }: ScriptOptions = {},
): Promise<Scripted> {
  const steps = [{ task: { handler: "script", retry: { initialBackoff: "0.001s" }, ...task } }];
  const workflow = await defineWith(service, { steps, budget });
  const runId = await start(client, workflow, { script });
  const run = { case: "runId", value: runId } as const;
  const status = async (): Promise<Run | undefined> => (await stubs(service).workflows.getRun({ run })).run;
  return {
    runId,
    run,
    workflow,
    status,
    stop: slots > 0 ? await serve(client, workflow, slots) : async (): Promise<void> => {},
    results: async () => ((await stateOf(client, runId)) as { results: unknown[] }).results,
    suspended: () =>
      eventually(async () =>
        expect((await status())?.tasks).toMatchObject({ suspendedCount: 1, leasedCount: 0 }),
      ),
    calls: () => driver.seen("called", runId).map(({ name }) => name),
    keys: async () =>
      (await historyOf(service, runId)).flatMap(({ kind }) =>
        kind.case === "handlerStepEnded" ? [kind.value.key] : [],
      ),
  };
}

export interface Item {
  position: string;
  part: number;
  retracted: boolean;
  chunkJson: string;
}

export async function streamOf(client: Client, runId: string, afterPosition?: string): Promise<Item[]> {
  return (await client("stream", { runId, afterPosition })).items as Item[];
}

export function chunksOf(items: Item[]): unknown[] {
  return items.map(({ retracted, chunkJson }): unknown => (retracted ? "retracted" : JSON.parse(chunkJson)));
}
