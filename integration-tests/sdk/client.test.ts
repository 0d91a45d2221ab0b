import { beforeAll, expect, test } from "@jest/globals";
import {
  BudgetExceededError,
  handler,
  LosslessNumber,
  parseJson,
  RunCancelledError,
  stringifyJson,
  Weir,
  workflow,
} from "@weir/sdk";
import { BatchRequestSchema, DispatchRequestSchema } from "@weir/sdk/proto";
import { type Service, startService } from "../support/index.js";
import { collect, connect, QUIET, reaches } from "./helpers.js";
import { Relay } from "./relay.js";

let service: Service;
beforeAll(async () => {
  service = await startService();
});

const gate = workflow("gate").waitForSignal("go");
const instant = workflow("instant").delay(0);

async function relayed() {
  const relay = await Relay.to(service.grpcAddress);
  return { relay, weir: connect(relay.address) };
}

test("a key returns its run, and says whether the dispatch matched", async () => {
  const weir = connect(service.grpcAddress);
  const first = await weir.dispatch(gate, { n: 1 }, { idempotencyKey: "k" });
  expect(first).toMatchObject({ created: true, mismatch: false });
  const other = await weir.dispatch(gate, { n: 2 }, { idempotencyKey: "k" });
  expect(other).toMatchObject({ id: first.id, created: false, mismatch: true });
  await expect(weir.dispatch(gate, {}, { idempotencyKey: "k", rejectMismatch: true })).rejects.toMatchObject({
    code: "already_exists",
  });
  await expect(weir.dispatch(gate, {}, { idempotencyKey: "" })).rejects.toThrow("must not be blank");

  expect(await weir.runByKey("k").status()).toMatchObject({
    id: first.id,
    status: "waiting_for_signal",
    state: { n: 1 },
    wait: { type: "signal", waitingFor: ["go"] },
    budget: { limits: {}, usage: { costUnits: 0, stateBytes: 7 } },
    createTime: expect.any(Date),
  });
  await expect(connect(service.grpcAddress).runByKey("k").status()).rejects.toMatchObject({
    code: "not_found",
  });
});

test("dispatches a registered workflow by name, and lists runs page by page", async () => {
  const weir = connect(service.grpcAddress);
  const { definitionHash } = await weir.register(gate.version("1"));
  await weir.register(gate.version("2"), { makeDefault: false });
  const runs = await Promise.all(
    [1, 2, 3, 4, 5].map(() => weir.dispatch("gate", {}, { labels: { a: "b" } })),
  );
  const second = await weir.dispatch({ name: "gate", version: "2" }, {});
  expect(await second.status()).toMatchObject({ definitionVersion: "2" });

  const listed = await collect(weir.list({ labels: { a: "b" }, pageSize: 2 }));
  expect(listed.map(({ id }) => id).sort()).toEqual(runs.map(({ id }) => id).sort());
  expect(listed[0]).toMatchObject({ definitionHash, state: undefined });
  expect(await collect(weir.list({ statuses: ["completed"] }))).toEqual([]);
});

test("a refusal for a budget is typed, alone and in a batch", async () => {
  const weir = connect(service.grpcAddress);
  const tooLarge = () =>
    weir.dispatch(gate, { a: 1 }, { budget: { maxStateBytes: 2 } }).catch((e: unknown) => e);
  for (const error of [await tooLarge(), ...(await Promise.all([tooLarge(), tooLarge()]))]) {
    expect(error).toBeInstanceOf(BudgetExceededError);
    expect(error).toMatchObject({ budget: { limitName: "max_state_bytes", limit: 2, needed: 7 } });
  }
});

test("a cancelled run's result rejects with the reason", async () => {
  const run = await connect(service.grpcAddress).dispatch(gate, {});
  const result = run.result().catch((error: unknown) => error);
  expect(await run.cancel("enough")).toMatchObject({ status: "cancelled" });
  expect(await result).toBeInstanceOf(RunCancelledError);
  expect(await result).toMatchObject({ run: { cancelReason: "enough" } });
});

test("an object is refused where text belongs, and not sent as [object Object]", async () => {
  const weir = connect(service.grpcAddress);
  const run = await weir.dispatch(gate, {});
  const object = { cascade: true } as never;
  for (const call of [
    () => run.cancel(object),
    () => run.signal(object),
    () => run.signal("go", {}, { signalId: object }),
    () => weir.dispatch(gate, {}, { idempotencyKey: object }),
    () => weir.dispatch(gate, {}, { labels: { team: object } }),
    async () => weir.runByKey(object),
  ]) {
    await expect(call()).rejects.toThrow("must be a string");
  }
  expect((await run.status()).status).toBe("waiting_for_signal");
});

test("long numbers and odd keys pass through input, handler, signal and result", async () => {
  const weir = connect(service.grpcAddress);
  const copy = handler("copy", (state: object) => ({ copy: state }));
  const flow = workflow("exact").step(copy).waitForSignal<{ id: bigint }>("go");
  weir.worker({ workflows: [flow], ...QUIET });
  const text = '{"big":18446744073709551617,"fine":0.1234567890123456789,"__proto__":{"a":"\\u0000🌊"}}';
  const run = await weir.dispatch(flow, parseJson(text) as object);
  await run.signal("go", { id: -(2n ** 70n) });
  const result = await run.result();
  expect(result).toMatchObject({ id: -(2n ** 70n), fine: new LosslessNumber("0.1234567890123456789") });
  expect(stringifyJson(result.copy)).toBe(text);
});

test("calls of one tick share requests of at most 1,000, and a bad one fails alone", async () => {
  const { relay, weir } = await relayed();
  const good = Array.from({ length: 1001 }, (_, n) => weir.execute(instant, { n }));
  const bad = [
    weir.run("unknown").status(),
    weir.dispatch(gate, { n: NaN }),
    weir.dispatch(gate, { text: "x".repeat(9 << 20) }),
  ].map((call) => call.catch((error: { code: string }) => error.code));
  expect(await Promise.all(good)).toEqual(good.map((_, n) => ({ n })));
  expect(await Promise.all(bad)).toEqual(["not_found", "invalid_argument", "invalid_argument"]);
  expect(
    relay
      .requests("Batch", BatchRequestSchema)
      .map(({ calls }) => calls.length)
      .sort(),
  ).toEqual([1000, 2]);
});

test("sends the hash once a dispatch has created a run, and the definition again if it is unknown", async () => {
  const { relay, weir } = await relayed();
  await weir.dispatch(instant, {}, { idempotencyKey: "taken" });
  await weir.dispatch(gate, {}, { idempotencyKey: "taken" });
  await weir.dispatch(gate, {});
  const byHash = await weir.dispatch(gate, {});
  relay.spoil("Dispatch", "not found");
  await weir.dispatch(gate, {});
  expect(await byHash.status()).toMatchObject({ workflowName: "gate" });
  expect(relay.requests("Dispatch", DispatchRequestSchema).map(({ target }) => target.case)).toEqual([
    "definition",
    "definition",
    "definition",
    "definitionHash",
    "definitionHash",
    "definition",
  ]);
});

test("an abort ends one wait, and leaves the others of its batch", async () => {
  const { relay, weir } = await relayed();
  const run = await weir.dispatch(gate, {});
  const controller = new AbortController();
  const aborted = run.result({ signal: controller.signal });
  const patient = run.result();
  await relay.next("Batch");
  controller.abort(new Error("no longer wanted"));
  await expect(aborted).rejects.toThrow("no longer wanted");
  await run.signal("go", { done: true });
  expect(await patient).toEqual({ done: true });
});

test("closing the client rejects its open calls and later ones", async () => {
  const weir = connect(service.grpcAddress);
  const run = await weir.dispatch(gate, {});
  const open = [run.result(), collect(run.watch())].map((call) => call.catch((error: unknown) => error));
  await reaches(run, "waiting_for_signal");
  await weir.close();
  expect(await Promise.all(open)).toMatchObject([{ code: "cancelled" }, { code: "cancelled" }]);
  await expect(run.status()).rejects.toThrow("the client was closed");
});

test("sends the namespace, the token of the moment and further headers", async () => {
  const relay = await Relay.to(service.grpcAddress);
  let tokens = 0;
  const weir = connect(relay.address, {
    namespace: "n",
    token: () => `t${++tokens}`,
    metadata: { "x-a": "b" },
  });
  await (await weir.dispatch(gate, {})).status();
  expect(relay.calls.map(({ headers }) => headers)).toMatchObject([
    { "weir-namespace": "n", authorization: "Bearer t1", "x-a": "b" },
    { authorization: "Bearer t2" },
  ]);
  expect(() => new Weir({ token: "secret\n" })).toThrow(/^header "authorization" has an invalid name/);
  expect(() => new Weir({ address: service.httpUrl })).toThrow("host:port of the gRPC port");
});

test("with TLS on, nothing is sent to a plain port", async () => {
  const relay = await Relay.to(service.grpcAddress);
  const weir = connect(relay.address, {
    tls: true,
    channelOptions: { "grpc.ssl_target_name_override": "localhost" },
    retryForMs: 0,
    attemptTimeoutMs: 2000,
  });
  await expect(weir.dispatch(gate, {})).rejects.toThrow(relay.address);
  expect(relay.calls).toEqual([]);
});
