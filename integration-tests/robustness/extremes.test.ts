import { afterEach, beforeAll, expect, test } from "@jest/globals";
import { create, type DescMethod, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { RunStatus, WorkerService, WorkflowService } from "@weir/sdk/proto";
import { forEach, range, signal, task, workflow } from "../support/definitions.js";
import { byId, Driver, inline, PATIENCE } from "../support/driver.js";
import { type Service, startService } from "../support/index.js";
import { loggedErrors, MIB } from "./helpers.js";
import { overConnectJson, overGrpc } from "./raw-calls.js";

type Parsed = ReturnType<typeof JSON.parse>;

const { method } = WorkflowService;
let service: Service;
beforeAll(async () => void (service = await startService()));
afterEach(() => expect(loggedErrors(service)).toEqual([]));

/** Calls with a gRPC client at its defaults, which has to succeed. */
function defaultClient(weir: Driver) {
  const send = overGrpc(service, weir.namespace);
  return async <Method extends DescMethod>(rpc: Method, request: MessageInitShape<Method["input"]>) => {
    const { code, message, answers } = await send(
      rpc,
      Buffer.from(toBinary(rpc.input, create(rpc.input, request))),
      40_000,
    );
    expect(`${rpc.name}: ${code === "ok" ? code : message}`).toBe(`${rpc.name}: ok`);
    return answers as Parsed[];
  };
}

async function readEverything(weir: Driver, run: { id: string }) {
  const call = defaultClient(weir);
  await call(method.getRun, byId(run));
  await call(method.batch, {
    calls: range(2).map(() => ({ call: { case: "getRun" as const, value: byId(run) } })),
  });
  await call(method.listRuns, {});
  await call(method.watchRun, byId(run));
  await call(method.exportRun, byId(run));
  for (let afterSequence = 0n, more = true; more;) {
    const [page] = await call(method.listEvents, { ...byId(run), afterSequence, pageSize: 1000 });
    [afterSequence, more] = [BigInt(page.events.at(-1).sequence), page.more];
  }
}

test("a run with a full state, a wait for 10,000 keys, and all the signals and labels it may have can be read", async () => {
  const weir = new Driver(service);
  const call = defaultClient(weir);
  const keys = range(10_000).map((index) => String(index).padEnd(310, "k"));
  const labels = Object.fromEntries(
    range(32).map((index) => [String(index).padEnd(256, "l"), "v".repeat(1024)]),
  );
  const definition = workflow([signal("go"), { waitForWorkflows: { stateKey: "keys", byKey: true } }]);
  const run = await weir.dispatch(definition, { keys }, { labels });
  // Each answer would carry the state, so the caller leaves after the first.
  const calls = range(999).map((index) => ({
    call: { case: "signal" as const, value: { ...byId(run), name: String(index).padEnd(256, "s") } },
  }));
  const leaving = new AbortController();
  await weir.workflows.batch({ calls }, { signal: leaving.signal })[Symbol.asyncIterator]().next();
  leaving.abort();
  await call(method.signal, { ...byId(run), name: "go" });

  const [{ run: shown }] = await call(method.getRun, byId(run));
  expect(shown.pendingSignals).toHaveLength(999);
  expect(shown.wait.totalCount).toBe(10_000);
  expect(shown.stateJson).toHaveLength(run.stateJson.length);
  expect(shown.wait.remaining).toEqual(keys.slice(0, shown.wait.remaining.length));
  await call(method.pauseRun, byId(run));
  await call(method.cancelRun, { ...byId(run), reason: "r".repeat(2048) });
  await readEverything(weir, run);
});

test("a run that fails for 10,000 long ids that are no run's can be read", async () => {
  const weir = new Driver(service);
  const ids = range(10_000).map((index) => String(index).padEnd(250, "i"));
  const request = {
    ...inline(workflow([{ waitForWorkflows: { stateKey: "ids" } }]), { ids }),
    wait: PATIENCE,
  };
  const [{ run }] = await defaultClient(weir)(method.dispatch, request);
  expect(run.status).toBe("RUN_STATUS_FAILED");
  await readEverything(weir, run);
});

test("the history of a run whose task returned 7 MiB can be read", async () => {
  const weir = new Driver(service);
  const run = await weir.dispatch(workflow([task("a")]));
  await weir.work("a", { text: "x".repeat(7 * MIB) });
  expect((await weir.ended(run)).status).toBe(RunStatus.FAILED);
  await readEverything(weir, run);
});

test("an item that is nearly the whole of a full state reaches a worker", async () => {
  const weir = new Driver(service);
  await weir.dispatch(workflow([forEach()]), { items: ["x".repeat(3 * MIB - 2000)] });
  const [{ tasks }] = await defaultClient(weir)(WorkerService.method.pollTasks, {
    handlers: [{ name: "item" }],
    wait: PATIENCE,
  });
  expect(tasks).toHaveLength(1);
});

test.each(["gRPC", "Connect JSON"])(
  "over %s, __proto__ is a label and a Struct key like any other",
  async (protocol) => {
    const weir = new Driver(service);
    await weir.workflows.registerWorkflow({ definition: workflow([signal("a")]) });
    // Written by hand, so that no client library can drop the key first.
    const field = (number: number, ...parts: (Uint8Array | string)[]) =>
      new BinaryWriter()
        .tag(number, WireType.LengthDelimited)
        .bytes(Buffer.concat(parts.map((part) => Buffer.from(part))))
        .finish();
    const key = field(1, "__proto__");
    const binary = Buffer.concat([
      field(2, field(1, "test")),
      field(4, field(1, key, field(2, field(3, "s")))),
      field(7, key, field(2, "l")),
    ]);
    const json = '{"workflow":{"name":"test"},"input":{"__proto__":"s"},"labels":{"__proto__":"l"}}';
    const overJson = overConnectJson(service, weir.namespace);
    const reply = await (protocol === "gRPC"
      ? overGrpc(service, weir.namespace)(method.dispatch, binary, 20_000)
      : overJson(method.dispatch, Buffer.from(json), 20_000));
    expect(reply).toMatchObject({ code: "ok", answers: [{ run: { stateJson: '{"__proto__":"s"}' } }] });

    await weir.dispatch(workflow([signal("a")]));
    const { answers } = await overJson(method.listRuns, Buffer.from('{"labels":{"__proto__":"l"}}'), 20_000);
    expect((answers[0] as Parsed).runs.map(({ labels }: Parsed) => Object.entries(labels ?? {}))).toEqual([
      [["__proto__", "l"]],
    ]);
  },
);
