import { promises as dns } from "node:dns";
import { once } from "node:events";
import { Agent, get, type IncomingMessage } from "node:http";
import { afterEach, beforeAll, describe, expect, jest, test } from "@jest/globals";
import { handler, type Weir, workflow } from "@weir/sdk";
import { GetRunRequestSchema, WorkflowService } from "@weir/sdk/proto";
import { startIssuer } from "../access/issuer.js";
import { Balancer } from "../support/balancer.js";
import { eventually } from "../support/driver.js";
import { afterFile, type Service, startService } from "../support/index.js";
import { collect, connect, QUIET } from "./helpers.js";
import { Relay } from "./relay.js";

const gate = workflow("gate").waitForSignal("go");
const list = (weir: Weir, retry = true) => weir.call(WorkflowService.method.listRuns, {}, { retry });

let service: Service, brief: Service;
beforeAll(async () => {
  service = await startService();
  brief = await service.replica({ WEIR_CONNECTION_AGE_SECONDS: "1" });
});
afterEach(() => void jest.restoreAllMocks());

test("no call fails for the age of its connection, even one that may not be repeated", async () => {
  const balancer = await Balancer.over(brief.grpcPort);
  const weir = connect(balancer.address);
  const calling = async () => {
    while (balancer.links.length < 3) await list(weir, false);
  };
  await Promise.all(Array.from({ length: 16 }, calling));
  expect(balancer.links.slice(0, 2).map(({ goaway }) => goaway)).toEqual([true, true]);
});

test("a busy client of the HTTP port is made to connect anew as well", async () => {
  const agent = new Agent({ keepAlive: true });
  afterFile(() => agent.destroy());
  const ports: (number | undefined)[] = [];
  await eventually(async () => {
    const [response] = (await once(get(`${brief.httpUrl}/readyz`, { agent }), "response")) as [
      IncomingMessage,
    ];
    ports.push(response.socket.localPort);
    await once(response.resume(), "end");
    expect(new Set(ports).size).toBe(2);
  });
  expect(ports[1]).toBe(ports[0]);
});

test.each<[string, (weir: Weir, id: string) => Promise<unknown>]>([
  ["a call", (weir, id) => weir.run(id).status()],
  ["a watch", (weir, id) => weir.run(id).watch().next()],
])("%s leaves a connection that has died in silence for a new one", async (_, use) => {
  const balancer = await Balancer.over(service.grpcPort);
  const weir = connect(balancer.address, {
    attemptTimeoutMs: 1000,
    watchSilenceMs: 1000,
    retryForMs: 10_000,
  });
  const { id } = await weir.dispatch(gate, {});
  balancer.links[0]!.freeze();
  await use(weir, id);
  expect(balancer.links.at(-1)!.calls).toBeGreaterThan(0);
});

test("so does a worker", async () => {
  const balancer = await Balancer.over(service.grpcPort);
  const options = { namespace: "silent-worker", attemptTimeoutMs: 1000 };
  const flow = workflow("flow")
    .step(handler("vanish", () => void balancer.links[0]!.freeze()))
    .step(handler("finish", () => ({ finished: true })));
  connect(balancer.address, options).worker({ workflows: [flow], ...QUIET });
  expect(await connect(service.grpcAddress, options).execute(flow, {})).toEqual({ finished: true });
});

// Only Linux answers on more than one loopback address.
(process.platform === "linux" ? describe : describe.skip)("behind a name", () => {
  /** Two ways to a replica on one port, and a client of a name that stands for the first. */
  async function named({ grpcPort }: Service) {
    const first = await Balancer.at("127.0.0.2", 0, [grpcPort]);
    const second = await Balancer.at("127.0.0.3", first.port, [grpcPort]);
    const name = { hosts: ["127.0.0.2"] };
    const lookup = async () => name.hosts.map((address) => ({ address, family: 4 }));
    jest.spyOn(dns, "lookup").mockImplementation(lookup as never);
    return { first, second, name, address: `weir.test:${first.port}` };
  }

  test("calls follow the name when it moves", async () => {
    const { first, second, name, address } = await named(service);
    const weir = connect(address, { retryForMs: 6000 });
    await list(weir);
    name.hosts = ["127.0.0.3"];
    first.close();
    await list(weir);
    expect(second.links).toMatchObject([{ calls: 1 }]);
  });

  test("so they do if its old address takes connections and never answers", async () => {
    const { first, second, name, address } = await named(service);
    const weir = connect(address, { retryForMs: 10_000, attemptTimeoutMs: 1000 });
    first.close();
    await expect(list(weir, false)).rejects.toThrow("ECONNREFUSED");
    const silent = await Balancer.at("127.0.0.2", first.port, [service.grpcPort]);
    silent.silent = true;
    await eventually(() => expect(silent.links).toHaveLength(1));
    // The refusal has asked for one more look-up, which still finds the old address.
    await eventually(() => expect(jest.mocked(dns.lookup).mock.calls.length).toBeGreaterThan(1));
    name.hosts = ["127.0.0.3"];
    await list(weir);
    expect(second.links).toMatchObject([{ calls: 1 }]);
  });

  test("a replica that is added gets calls", async () => {
    const { second, name, address } = await named(brief);
    const weir = connect(address);
    await list(weir);
    name.hosts.push("127.0.0.3");
    await eventually(async () => {
      await list(weir);
      expect(second.links.some(({ calls }) => calls > 0)).toBe(true);
    });
  });
});

describe("with JWTs", () => {
  let secured: Service;
  let issuer: Awaited<ReturnType<typeof startIssuer>>;
  beforeAll(async () => {
    issuer = await startIssuer();
    secured = await service.replica(issuer.env);
  });

  test("everything that waits goes on with the function's next token when one expires", async () => {
    let token = await issuer.sign(2);
    const weir = connect(secured.grpcAddress, { token: () => token, retryForMs: 0 });
    const executed = weir.execute(gate, {}, { idempotencyKey: "executed" });
    const run = await weir.dispatch(gate, {});
    const [watch, runs] = [run.watch(), weir.watchRuns({ statuses: ["completed"] })];
    const results = Promise.all([run.result(), run.result(), executed]);
    const unrenewed = connect(secured.grpcAddress, { token }).watchRuns();
    await Promise.all([watch.next(), runs.next()]);
    token = await issuer.sign(600);
    await expect(collect(unrenewed)).rejects.toMatchObject({ code: "unauthenticated" });

    await Promise.all([run.signal("go"), weir.runByKey("executed").signal("go")]);
    expect(await results).toEqual([{}, {}, {}]);
    expect((await collect(watch)).at(-1)?.status).toBe("completed");
    for await (const update of runs) if (update.runs.some(({ id }) => id === run.id)) break;
  });

  test("a function's token may end in a newline, and may not be a promise", async () => {
    const token = await issuer.sign(600);
    await list(connect(secured.grpcAddress, { token: () => `${token}\n` }));
    const later = (async () => token) as never;
    await expect(list(connect(secured.grpcAddress, { token: later }))).rejects.toThrow("cannot be async");
  });

  test("a function whose tokens are never valid is asked twice", async () => {
    const tokens = await Promise.all([1, 2, 3].map(() => issuer.sign(600, { aud: "other" })));
    const weir = connect(secured.grpcAddress, { token: () => tokens.pop()! });
    await expect(list(weir)).rejects.toMatchObject({ code: "unauthenticated" });
    expect(tokens).toHaveLength(1);
  });
});

test("a client sends the calls for a run to the address that dispatched it, for as long as that answers", async () => {
  const relays = await Promise.all([0, 1].map(() => Relay.to(service.grpcAddress)));
  const weir = connect(relays.map(({ address }) => address));
  const runs = [await weir.dispatch(gate, {}), await weir.dispatch(gate, {})];
  const asked = () =>
    relays.map((relay) => relay.requests("GetRun", GetRunRequestSchema).map(({ run }) => run.value));
  for (const run of [runs[1]!, runs[1]!, runs[0]!]) await run.status();
  expect(asked()).toEqual([[runs[0]!.id], [runs[1]!.id, runs[1]!.id]]);

  relays[0]!.spoil("GetRun", "refuse");
  await runs[0]!.status();
  expect(asked()[1]!.at(-1)).toBe(runs[0]!.id);
});
