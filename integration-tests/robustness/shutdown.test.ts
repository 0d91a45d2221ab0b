import { once } from "node:events";
import { type AddressInfo, createConnection, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { Code } from "@connectrpc/connect";
import { handler, workflow } from "@weir/sdk";
import { RunStatus } from "@weir/sdk/proto";
import { collect, connect, QUIET } from "../sdk/helpers.js";
import * as definitions from "../support/definitions.js";
import { byId, Driver, eventually, refusal } from "../support/driver.js";
import { afterFile, startService } from "../support/index.js";
import { loggedErrors } from "./helpers.js";

const { range } = definitions;

test("a rolling restart of two replicas under load fails no call and burns no attempt", async () => {
  const first = await startService();
  const replicas = [first, await first.replica()];
  const weir = connect(replicas.map(({ grpcAddress }) => grpcAddress));
  let handled = 0;
  const add = (name: string) =>
    handler(name, async ({ n }: { n: number }) => {
      handled++;
      await sleep(20);
      return { n: n + 1 };
    });
  const flow = workflow<{ n: number }>("rolling")
    .step(add("a"))
    .waitForSignal("go")
    .step(add("b"))
    .step(add("c"));
  weir.worker({ workflows: [flow], ...QUIET });

  const histories: string[][] = [];
  let restarting = true;
  afterFile(() => (restarting = false));
  const load = Promise.all(
    range(12).map(async () => {
      while (restarting) {
        const run = await weir.dispatch(flow, { n: 0 });
        const [events, state] = await Promise.all([collect(run.events()), run.result(), run.signal("go")]);
        expect(state).toEqual({ n: 3 });
        expect(events.map(({ sequence }) => Number(sequence) - 1)).toEqual(range(events.length));
        histories.push(
          events.flatMap(({ kind }) =>
            kind.case === "taskCompleted" || kind.case === "taskFailed"
              ? `${kind.case} ${kind.value.attempt}`
              : [],
          ),
        );
      }
    }),
  );
  async function roll() {
    for (const replica of [...replicas, undefined]) {
      const before = histories.length;
      await eventually(() => expect(histories.length).toBeGreaterThan(before + 24));
      if (!replica) break;
      expect(await replica.stop()).toBe(0);
      expect(loggedErrors(replica)).toEqual([]);
      await replica.start();
    }
    restarting = false;
  }
  await Promise.all([load, roll()]);
  expect(new Set(histories.map(String))).toEqual(new Set([String(Array(3).fill("taskCompleted 1"))]));
  expect(handled).toBe(3 * histories.length);
}, 120_000);

test("on SIGTERM a replica turns unready, and ends its streams, polls and held calls", async () => {
  const service = await startService();
  const weir = new Driver(service);
  const run = await weir.dispatch(definitions.workflow([definitions.signal("never")]));
  // The port closes at once, so only a request that has begun can still hear the answer.
  const probe = createConnection(service.httpPort, "127.0.0.1");
  probe.write("GET /readyz HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n");
  const wait = { seconds: 3000n };
  const poll = weir.poll("idle", { wait });
  const held = weir.workflows.getRun({ ...byId(run), wait });
  const watch = weir.workflows.watchRun(byId(run))[Symbol.asyncIterator]();
  await watch.next();
  expect((await fetch(`${service.httpUrl}/readyz`)).status).toBe(200);

  const exited = service.stop();
  await refusal(watch.next(), Code.Unavailable);
  probe.write("\r\n");
  expect(await text(probe)).toMatch(/^HTTP\/1.1 503/);
  expect(await poll).toEqual([]);
  expect((await held).run?.status).toBe(RunStatus.WAITING_FOR_SIGNAL);
  expect(await exited).toBe(0);
});

test("a quiet watch and a long result() outlast a proxy that cuts idle connections", async () => {
  const service = await startService();
  const proxy = createServer((near) => {
    const far = createConnection(service.grpcPort, "127.0.0.1");
    for (const socket of [near, far])
      socket.on("error", () => {}).on("close", () => [near, far].map((end) => end.destroy()));
    near.pipe(far).pipe(near);
    near.setTimeout(500, () => {
      near.destroy();
      proxy.emit("cut");
    });
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  afterFile(() => proxy.close());

  const weir = connect(`127.0.0.1:${(proxy.address() as AddressInfo).port}`);
  const run = await weir.dispatch(workflow("quiet").waitForSignal("go"), {});
  const outcome = Promise.all([collect(run.events()), run.result()]);
  for (let cuts = 0; cuts < 3; cuts++) await once(proxy, "cut");
  await run.signal("go", { late: true });
  const [events, state] = await outcome;
  expect(state).toEqual({ late: true });
  expect(events.map(({ sequence }) => Number(sequence) - 1)).toEqual(range(events.length));
  expect(events.at(-1)?.kind.case).toBe("runCompleted");
});
