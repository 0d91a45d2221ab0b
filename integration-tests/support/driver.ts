import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect } from "@jest/globals";
import type { JsonObject, MessageInitShape } from "@bufbuild/protobuf";
import { ConnectError, type Code } from "@connectrpc/connect";
import {
  RunStatus,
  type DispatchRequestSchema,
  type LeasedTask,
  type PollTasksRequestSchema,
  type Run,
  type RunEvent,
  type SignalRequestSchema,
  type TaskResultSchema,
  type Workflow,
} from "@weir/sdk/proto";
import { task, workflow } from "./definitions.js";
import { startService, type Service } from "./service.js";
import { stubs, type Ports, type Protocol } from "./stubs.js";

/** How long a test waits for something that should happen at once. */
export const PATIENCE = { seconds: 20n };

type Id = { id: string };
type Fields<T> = Omit<T, "$typeName" | "$unknown">;
type DispatchFields = Partial<Fields<MessageInitShape<typeof DispatchRequestSchema>>>;
type PollFields = Partial<Fields<MessageInitShape<typeof PollTasksRequestSchema>>>;
type ResultFields = Partial<Fields<MessageInitShape<typeof TaskResultSchema>>>;
type SignalFields = Partial<Fields<MessageInitShape<typeof SignalRequestSchema>>>;

export const byId = ({ id }: Id) => ({ run: { case: "runId" as const, value: id } });
export const byKey = (value: string) => ({ run: { case: "idempotencyKey" as const, value } });
export const byName = (name: string, version = "") => ({
  target: { case: "workflow" as const, value: { name, version } },
});
export const inline = (definition: Workflow, input: object | string = {}) => ({
  target: { case: "definition" as const, value: definition },
  initialState: { case: "inputJson" as const, value: json(input) },
});
export const stateOf = (holder: { stateJson: string }) => JSON.parse(holder.stateJson);
const json = (value: object | string) => (typeof value === "string" ? value : JSON.stringify(value));

/** Plays both the application and the worker, in a namespace of its own. Strings are sent as JSON text. */
export class Driver {
  readonly workflows;
  readonly workers;

  constructor(
    readonly ports: Ports,
    readonly protocol: Protocol = "gRPC",
    readonly namespace: string = randomUUID(),
  ) {
    ({ workflows: this.workflows, workers: this.workers } = stubs(ports, protocol, namespace));
  }

  async dispatch(definition: Workflow, input: object | string = {}, fields: DispatchFields = {}) {
    return (await this.workflows.dispatch({ ...inline(definition, input), ...fields })).run!;
  }

  /** Dispatches a workflow of these steps, and returns the run once it has ended. */
  async outcome(steps: JsonObject[], input: object | string = {}, fields: JsonObject = {}) {
    return this.dispatch(workflow(steps, fields), input, { wait: PATIENCE });
  }

  signal(run: Id, name: string, data: object | string = {}, fields: SignalFields = {}) {
    return this.workflows.signal({
      ...byId(run),
      name,
      payload: { case: "dataJson", value: json(data) },
      ...fields,
    });
  }

  async get(run: Id) {
    return (await this.workflows.getRun(byId(run))).run!;
  }

  async ended(run: Id) {
    return (await this.workflows.getRun({ ...byId(run), wait: PATIENCE })).run!;
  }

  /** The final state of a run that has to complete. */
  async result(run: Id) {
    const { status, failure, stateJson } = await this.ended(run);
    expect({ status: RunStatus[status], failure }).toEqual({ status: "COMPLETED" });
    return JSON.parse(stateJson);
  }

  /** Why a run that has to fail did. */
  async failure(run: Id) {
    const { status, failure } = await this.ended(run);
    expect(RunStatus[status]).toBe("FAILED");
    return failure!;
  }

  /** Watches the run until it has this status or passes this check, and returns it in full. */
  async until(run: Id, wanted: RunStatus | ((run: Run) => boolean)) {
    const watching = new AbortController();
    try {
      for await (const update of this.workflows.watchRun(byId(run), {
        signal: watching.signal,
        timeoutMs: 20_000,
      })) {
        if (!update.run) continue;
        if (typeof wanted === "function" ? wanted(update.run) : update.run.status === wanted)
          return await this.get(run);
      }
    } finally {
      watching.abort();
    }
    throw new Error(`The run ended first: ${(await this.get(run)).failure?.message}`);
  }

  /** The run's history, once it has ended. */
  async events(run: Id, afterSequence = 0n) {
    const events: RunEvent[] = [];
    for await (const update of this.workflows.watchRun({ ...byId(run), afterSequence }))
      events.push(...update.events);
    return events;
  }

  /** The events of one kind, once the run has ended. */
  async eventsOf(run: Id, kind: RunEvent["kind"]["case"]) {
    return (await this.events(run))
      .filter((event) => event.kind.case === kind)
      .map((event) => event.kind.value);
  }

  /** One poll, which answers at once unless the fields say otherwise. */
  async poll(handler: string, fields: PollFields = {}) {
    const request = { workerId: "test", handlers: [{ name: handler }], maxTasks: 100, ...fields };
    return (await this.workers.pollTasks(request)).tasks;
  }

  /** Polls until it holds this many tasks, and returns them in item order. */
  async leaseMany(handler: string, count: number, fields: PollFields = {}) {
    const tasks: LeasedTask[] = [];
    while (tasks.length < count) {
      const more = await this.poll(handler, { maxTasks: count - tasks.length, wait: PATIENCE, ...fields });
      if (more.length === 0) throw new Error(`Only ${tasks.length} of ${count} tasks came for ${handler}`);
      tasks.push(...more);
    }
    return tasks.sort((a, b) => a.itemIndex - b.itemIndex);
  }

  async lease(handler: string, fields: PollFields = {}) {
    return (await this.leaseMany(handler, 1, fields))[0]!;
  }

  async report({ token }: LeasedTask, result: ResultFields) {
    const { staleTokens } = await this.workers.reportTasks({ results: [{ token, ...result }] });
    return staleTokens.includes(token) ? "stale" : "taken";
  }

  complete(leased: LeasedTask, output: object | string = {}, costUnits?: bigint) {
    return this.report(leased, { outcome: { case: "outputJson", value: json(output) }, costUnits });
  }

  fail(
    leased: LeasedTask,
    { permanent = true, costUnits }: { permanent?: boolean; costUnits?: bigint } = {},
  ) {
    return this.report(leased, {
      outcome: { case: "error", value: { message: "it broke", permanent } },
      costUnits,
    });
  }

  /** Leases one task and completes it. */
  async work(handler: string, output: object | string = {}, costUnits?: bigint) {
    const leased = await this.lease(handler);
    expect(await this.complete(leased, output, costUnits)).toBe("taken");
    return leased;
  }

  /** A run that stays active until the test decides how it ends. */
  async dependency() {
    const handler = randomUUID();
    const { id } = await this.dispatch(workflow([task(handler)]));
    return {
      id,
      complete: (state: object = {}) => this.work(handler, state),
      fail: async () => this.fail(await this.lease(handler)),
      cancel: () => this.workflows.cancelRun(byId({ id })),
    };
  }

  threeDependencies() {
    return Promise.all([this.dependency(), this.dependency(), this.dependency()]);
  }
}

/** Declares the tests once for gRPC and once for Connect JSON. Each `connect()` enters a new namespace. */
export function overBothProtocols(tests: (connect: () => Driver) => void) {
  let service: Service;
  beforeAll(async () => void (service = await startService()));
  describe.each<Protocol>(["gRPC", "Connect JSON"])("over %s", (protocol) =>
    tests(() => new Driver(service, protocol)),
  );
}

/** The error of a call that has to fail with this code. */
export async function refusal(call: Promise<unknown>, code: Code) {
  const error = await call.then(
    () => Promise.reject(new Error("The call succeeded")),
    (reason: unknown) => ConnectError.from(reason),
  );
  expect({ code: error.code, message: error.message }).toMatchObject({ code });
  return error;
}

/** For what has no event to wait for, such as a list catching up. */
export async function eventually(check: () => unknown) {
  const deadlineMs = Date.now() + 20_000;
  for (;;) {
    try {
      return void (await check());
    } catch (error) {
      if (Date.now() > deadlineMs) throw error;
      await sleep(50);
    }
  }
}
