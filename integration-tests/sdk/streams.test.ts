import { beforeAll, expect, test } from "@jest/globals";
import type { StreamItem, Task } from "@weir/sdk";
import { range } from "../support/definitions.js";
import { type Service, startService } from "../support/index.js";
import { collect, connect, deferred, serve } from "./helpers.js";

let service: Service;
beforeAll(async () => void (service = await startService()));

const agent = (run: (state: never, task: Task) => object | Promise<object | undefined>, slots?: number) =>
  serve(service.grpcAddress, run, {}, slots);
const told = (items: StreamItem[]) => items.map(({ chunk, retracted }) => (retracted ? "RETRACTED" : chunk));

/** Its first attempt stops part-way through its second step, once a reader has seen that. */
function faltering() {
  const seen = deferred();
  const served = agent(async (_, task) => {
    task.stream.write("hello");
    await task.step("one", () => task.stream.write("one"));
    await task.step("two", async () => {
      task.stream.write(`two, attempt ${task.attempt}`);
      if (task.attempt === 1) await seen.promise.then(() => Promise.reject(new Error("cut off")));
    });
    task.stream.write({ end: 2n ** 60n });
    return {};
  });
  return { ...served, seen };
}
const WHOLE = ["hello", "one", "two, attempt 2", { end: 2n ** 60n }];

test("a live reader on another replica is told what is retracted, a later one never sees it, and any position resumes", async () => {
  const { weir, flow, seen } = faltering();
  const there = connect((await service.replica()).grpcAddress, { namespace: weir.namespace });
  const run = there.run((await weir.dispatch(flow, {})).id);
  const live: StreamItem[] = [];
  for await (const item of run.stream()) if (live.push(item) === 3) seen.resolve();
  expect(told(live)).toEqual(["hello", "one", "two, attempt 1", "RETRACTED", ...WHOLE.slice(2)]);
  expect(live[3]!.part).toBe(live[2]!.part);
  expect(told(await collect(run.stream()))).toEqual(WHOLE);
  for (const index of [2, 3, 4, 5])
    expect(await collect(run.stream({ afterPosition: live[index]!.position }))).toEqual(
      live.slice(index + 1),
    );
  await expect(collect(run.stream({ afterPosition: "999.0" }))).rejects.toThrow("beyond the end");
  await expect(collect(run.stream({ afterPosition: "start" }))).rejects.toThrow("not the position");
});

test("a handler without steps has all its chunks retracted when it runs again", async () => {
  const { weir, flow } = agent((_, task) => {
    task.stream.write(task.attempt);
    if (task.attempt === 1) throw new Error("crash");
    return {};
  });
  const run = await weir.dispatch(flow, {});
  await run.result();
  expect(told(await collect(run.stream()))).toEqual([2]);
});

test("a step that is broken off is retracted, though its handler goes on and never runs it again", async () => {
  const { weir, flow } = agent(async (_, task) => {
    const draft = () => {
      task.stream.write("half a");
      return task.step("inner", () => Promise.reject(new Error("no")));
    };
    await task.step("draft", draft).catch(() => task.stream.write("fallback"));
    return {};
  });
  const run = await weir.dispatch(flow, {});
  await run.result();
  expect(told(await collect(run.stream()))).toEqual(["fallback"]);
});

test("what a handler wrote before a wait stays in its place when the handler is replayed", async () => {
  const { weir, flow } = agent(async (_, task) => {
    for (const turn of range(3)) {
      task.stream.write(`waiting ${turn}`);
      await task.sleep(60);
    }
    return {};
  }, 1);
  const run = await weir.dispatch(flow, {});
  expect(told(await collect(run.stream()))).toEqual(["waiting 0", "waiting 1", "waiting 2"]);
});

test.each([
  ["adds", ["one", "two"], ["new", "one", "two"], ["one", "two", "new", "two", "three"]],
  ["removes", ["old", "one", "two"], ["one", "two"], ["old", "one", "two", "two", "three"]],
])(
  "a deploy that %s a write outside the steps neither doubles nor swallows another",
  async (_, before, after, whole) => {
    const { weir, flow } = agent(async (_, task) => {
      for (const text of task.attempt === 1 ? before : after) task.stream.write(text);
      await task.step("point", () => task.attempt);
      if (task.attempt === 1) throw new Error("crash");
      for (const text of ["two", "three"]) task.stream.write(text);
      return {};
    });
    const run = await weir.dispatch(flow, {});
    expect(told(await collect(run.stream()))).toEqual(whole);
  },
);

test("parallel steps are retracted apart, and a callback can write for its step", async () => {
  const { weir, flow } = agent(async (_, task) => {
    const callbacks: (() => void)[] = [];
    const timer = setInterval(() => callbacks.pop()?.(), 1);
    const say = (name: string) =>
      task.step(name, ({ stream }) =>
        new Promise<void>((done) => callbacks.push(() => done(stream.write(name)))).then(() => {
          if (name === "bad") throw new Error("no");
        }),
      );
    await Promise.allSettled([say("bad"), say("good")]).finally(() => clearInterval(timer));
    return {};
  });
  const run = await weir.dispatch(flow, {});
  await run.result();
  expect(told(await collect(run.stream()))).toEqual(["good"]);
});

test("many chunks share a few commits, and arrive in order", async () => {
  const { weir, flow } = agent((_, task) => {
    for (const n of range(20_000)) task.stream.write(`${n} ${"x".repeat(200)}`);
    return {};
  });
  const items = await collect((await weir.dispatch(flow, {})).stream<string>());
  expect(items.map(({ chunk }) => parseInt(chunk!))).toEqual(range(20_000));
  expect(new Set(items.map(({ position }) => position.split(".")[0])).size).toBeLessThan(10);
});

test.each([
  ["too large", "x".repeat(300_000), "262144 at most"],
  ["too deep", range(101).reduce<unknown>((inner) => [inner], 0), "nested more than 100"],
])("a chunk that is %s fails its task, and is not lost in silence", async (_, chunk, message) => {
  const { weir, flow } = agent((_state, task) => (task.stream.write(chunk), {}));
  await expect(weir.execute(flow, {})).rejects.toThrow(message);
});

test("a token in a URL that is no run token is refused, even without authentication", async () => {
  expect((await fetch(`${service.httpUrl}/v1/runs/${"0".repeat(40)}/stream?token=bad`)).status).toBe(401);
});

test("Server-Sent Events carry chunks as text, resume from Last-Event-ID, and end for good", async () => {
  const { weir, flow, seen } = faltering();
  const run = await weir.dispatch(flow, {});
  const url = `${service.httpUrl}/v1/runs/${run.id}/stream?namespace=${weir.namespace}`;
  let position = "";
  for await (const item of run.stream())
    if (((position = item.position), item.chunk === "two, attempt 1")) break;
  seen.resolve();
  const resumed = await fetch(url, { headers: { "last-event-id": position } });
  expect(resumed.headers.get("content-type")).toBe("text/event-stream");
  expect((await resumed.text()).replace(/^id: \d.*\n/gm, "").split("\n\n")).toEqual([
    "retry: 1000",
    'event: retract\ndata: {"part":3}',
    'data: {"part":4,"chunk":"two, attempt 2"}',
    'data: {"part":5,"chunk":{"end":1152921504606846976}}',
    'id: end\nevent: end\ndata: {"status":"completed"}',
    "",
  ]);
  expect((await fetch(url, { headers: { "last-event-id": "end" } })).status).toBe(204);
  expect((await fetch(url.replace(weir.namespace, "other"))).status).toBe(404);
});
