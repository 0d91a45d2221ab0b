import { Code } from "@connectrpc/connect";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { beforeAll, expect, test } from "@jest/globals";
import { RunStatus, type Run, type WatchRunsRequestSchema } from "@weir/sdk/proto";
import { signal, task, workflow } from "./support/definitions.js";
import { Driver, eventually, refusal } from "./support/driver.js";
import { afterFile, startService, stubs, type Service } from "./support/index.js";

let service: Service;
let other: Service;

beforeAll(async () => {
  service = await startService();
  other = await service.replica();
});

/** Acts on one replica and monitors on the other. */
function enter() {
  const weir = new Driver(service);
  const { monitor } = stubs(other, "gRPC", weir.namespace);

  async function watch(request: MessageInitShape<typeof WatchRunsRequestSchema>) {
    const watching = new AbortController();
    afterFile(() => watching.abort());
    const stream = monitor.watchRuns(request, { signal: watching.signal })[Symbol.asyncIterator]();
    const seen: Run[] = [];
    const next = async () => {
      const { value } = await stream.next();
      seen.push(...value.runs);
      return value.cursor as string;
    };
    let cursor = await next();
    return {
      seen,
      stop: () => watching.abort(),
      async until({ id }: { id: string }, status: RunStatus) {
        while (!seen.some((run) => run.id === id && run.status === status)) cursor = await next();
        return cursor;
      },
    };
  }
  return { weir, monitor, watch };
}

const parked = (name: string) => workflow([signal("go")], { name });

test("one stream shows the runs that match its filters, and no other namespace's", async () => {
  const { weir, watch } = enter();
  const stream = await watch({ workflowName: "a", labels: { team: "x" }, statuses: [RunStatus.COMPLETED] });
  const labels = { team: "x" };
  const strangers = [
    [weir, await weir.dispatch(parked("b"), {}, { labels })],
    [weir, await weir.dispatch(parked("a"), {}, { labels: { team: "y" } })],
  ] as [Driver, Run][];
  const neighbour = new Driver(service);
  strangers.push([neighbour, await neighbour.dispatch(parked("a"), {}, { labels })]);
  for (const [driver, run] of strangers) await driver.signal(run, "go");
  await weir.dispatch(parked("a"), {}, { labels });

  const wanted = await weir.dispatch(parked("a"), { secret: 1 }, { labels });
  await weir.signal(wanted, "go");
  await stream.until(wanted, RunStatus.COMPLETED);
  expect(new Set(stream.seen.map(({ id, stateJson }) => id + stateJson))).toEqual(new Set([wanted.id]));
  stream.stop();
});

test("a cursor resumes with what happened meanwhile", async () => {
  const { weir, watch } = enter();
  const before = await watch({});
  const first = await weir.dispatch(parked("a"));
  const cursor = await before.until(first, RunStatus.WAITING_FOR_SIGNAL);
  before.stop();

  await weir.signal(first, "go");
  const second = await weir.dispatch(parked("a"));
  const after = await watch({ cursor });
  await after.until(first, RunStatus.COMPLETED);
  await after.until(second, RunStatus.WAITING_FOR_SIGNAL);
  expect(new Set(after.seen.map(({ id }) => id))).toEqual(new Set([first.id, second.id]));
  after.stop();
});

test.each(["nonsense", "0000000000000000", "7fffffff00000000"])(
  "the cursor %s is refused",
  async (cursor) => {
    expect((await refusal(enter().watch({ cursor }), Code.InvalidArgument)).message).toContain("cursor");
  },
);

test("workflows are listed by pages, with their default versions", async () => {
  const { weir, monitor } = enter();
  for (const [name, version] of [
    ["b", "1"],
    ["a", "1"],
    ["a", "2"],
    ["c", ""],
  ] as const) {
    await weir.workflows.registerWorkflow({ definition: workflow([task("t")], { name, version }) });
  }
  await new Driver(service).workflows.registerWorkflow({ definition: parked("foreign") });
  const first = await monitor.listWorkflows({ pageSize: 3 });
  const rest = await monitor.listWorkflows({ pageSize: 3, pageToken: first.nextPageToken });
  expect(
    [...first.workflows, ...rest.workflows].map(({ name, version, isDefault }) => [name, version, isDefault]),
  ).toEqual([
    ["a", "1", false],
    ["a", "2", true],
    ["b", "1", true],
    ["c", "", true],
  ]);
  expect(rest.nextPageToken).toBe("");
});

test("queues and workers show why a run is stuck", async () => {
  const { weir, monitor } = enter();
  for (let count = 0; count < 3; count++)
    await weir.dispatch(workflow([task("send:mail", { queue: "a:b" })]));
  await new Driver(service).dispatch(workflow([task("foreign")]));
  await weir.poll("send:mail", { workerId: "wrong-queue" });

  await eventually(async () => {
    expect((await monitor.listQueues({})).queues).toMatchObject([
      { queue: "a:b", handler: "send:mail", waitingRuns: 3, workerCount: 0, oldestAge: expect.anything() },
      { queue: "default", handler: "send:mail", waitingRuns: 0, workerCount: 1 },
    ]);
  });
  expect((await monitor.listWorkers({})).workers).toMatchObject([
    { workerId: "wrong-queue", queue: "default", handlers: ["send:mail"] },
  ]);
});
