import * as os from "node:os";
import { beforeAll, expect, test } from "@jest/globals";
import { Code } from "@connectrpc/connect";
import { Role } from "@weir/sdk/proto";
import { MongoClient } from "mongodb";
import { signal, workflow } from "../support/definitions.js";
import { byId, eventually, inline, refusal } from "../support/driver.js";
import { freshDatabase, mongodbUri, type Service, WeirProcess } from "../support/index.js";
import { all, bearing, type Port, type Secured, startSecured, weirToken } from "./secured.js";

const parked = inline(workflow([signal("go"), signal("again")]), { note: "confidential" });

let weir: Secured;
let other: Service;
beforeAll(async () => {
  weir = await startSecured({ WEIR_LOG_LEVEL: "debug" });
  other = await weir.service.replica();
});

test("weir token makes, lists and revokes a token", async () => {
  const made = await weirToken(other, "create", "ci", "--namespaces=blue,green", "--roles=read,work");
  const caller = bearing(other, made.output, "green");
  expect((await caller.listRuns({})).runs).toEqual([]);

  const line = (await weirToken(other, "list")).output.split("\n").at(-1)!;
  const [id, ...fields] = line.split("\t");
  expect(fields).toEqual(["ci", "blue,green", "read,work", expect.any(String), "active"]);
  expect((await weirToken(other, "revoke", id!)).output).toContain("\trevoked ");
  await eventually(() => refusal(caller.listRuns({}), Code.Unauthenticated));
});

test.each([
  [
    ["create", "ci", "--namespaces=blue", "--roles=owner"],
    '"owner" is not one of read, dispatch, work, admin',
    2,
  ],
  [["create", "ci", "--namespaces=a b", "--roles=read"], '"a b" must be up to 63 letters', 2],
  [["create", "c\ti", "--namespaces=blue", "--roles=read"], "control characters", 2],
  [["create", "ci", "--roles=read"], "--namespaces", 2],
  [["list", "--mongodb-uri="], "needs WEIR_MONGODB_URI", 2],
  [["list", "--mongodb-database=a.b"], "(--mongodb-database) must be", 2],
  [["lsit"], "unknown command", 2],
  [["revoke", "0"], "no token has this id", 1],
])("weir token %j is refused", async (args, message, code) => {
  expect(await weirToken(other, ...args)).toEqual({ code, output: expect.stringContaining(message) });
});

test("only weir token create makes a database, and it says so", async () => {
  const name = freshDatabase();
  const token = (...args: string[]) => weirToken(other, ...args, `--mongodb-database=${name}`);
  const refused = { code: 1, output: expect.stringContaining(`no Weir database named "${name}"`) };
  expect([await token("list"), await token("revoke", "0")]).toEqual([refused, refused]);
  const client = new MongoClient(mongodbUri, { runtimeAdapters: { os } });
  const collections = client.db(name).collections();
  expect(await collections.finally(() => client.close())).toEqual([]);

  const create = () => token("create", "first", "--namespaces=*", "--roles=admin");
  expect(await create()).toEqual({
    code: 0,
    output: expect.stringContaining(`Made a new Weir database named "${name}"`),
  });
  expect((await create()).output).toMatch(/^weir_\S+$/);
  expect((await token("list")).output.split("\n")).toHaveLength(2);
});

test("an admin can neither grant, see nor revoke beyond its namespaces", async () => {
  const own = await weir.grant([Role.ADMIN], ["red"]);
  const wider = await weir.grant([Role.READ], ["red", "blue"]);
  const red = bearing(weir.service, own.secret, "red");
  for (const namespaces of [["*"], ["red", "blue"]])
    await refusal(red.createToken({ name: "more", namespaces, roles: [Role.READ] }), Code.PermissionDenied);
  const { token } = await red.createToken({ name: "less", namespaces: ["red"], roles: [Role.READ] });

  expect((await red.listTokens({})).tokens.map(({ id }) => id)).toEqual([own.id, token!.id]);
  const hidden = await refusal(red.revokeToken({ id: wider.id }), Code.NotFound);
  expect(hidden.message).toBe((await refusal(red.revokeToken({ id: "0" }), Code.NotFound)).message);
  expect((await red.revokeToken({ id: token!.id })).token!.revokeTime).toBeDefined();
});

test.each<Port>(["gRPC", "HTTP"])(
  "revoking ends streams and held calls on another replica's %s port",
  async (port) => {
    const { id, secret } = await weir.grant([Role.ADMIN]);
    const caller = bearing(other, secret, "blue", port);
    const run = byId((await caller.dispatch(parked)).run!);
    const wait = { seconds: 3000n };
    const held = [
      caller.getRun({ ...run, wait }),
      caller.pollTasks({ handlers: [{ name: "idle" }], wait }),
      all(caller.batch({ calls: [{ call: { case: "getRun", value: { ...run, wait } } }] })),
    ].map((call) => refusal(call, Code.Unauthenticated));
    const streams = [caller.watchRun(run), caller.watchRuns({})].map((stream) =>
      stream[Symbol.asyncIterator](),
    );
    await Promise.all(streams.map((stream) => stream.next()));

    await weir.root.revokeToken({ id });
    const ended = streams.map((stream) =>
      refusal(all<unknown>({ [Symbol.asyncIterator]: () => stream }), Code.Unauthenticated),
    );
    await Promise.all([...held, ...ended]);
  },
);

test("events record who dispatched, signalled, changed the budget and cancelled", async () => {
  const as = async (name: string) => bearing(other, (await weir.grant([Role.ADMIN], ["blue"], name)).secret);
  const run = byId((await (await as("shop")).dispatch(parked)).run!);
  await all(
    (await as("hook")).batch({ calls: [{ call: { case: "signal", value: { ...run, name: "go" } } }] }),
  );
  await (await as("finance")).setBudget({ ...run, budget: { maxCostUnits: 9n } });
  await (await as("support")).cancelRun(run);
  const { events } = await weir.root.listEvents(run);
  expect(events.filter(({ actor }) => actor).map(({ kind, actor }) => `${kind.case} ${actor}`)).toEqual([
    "runDispatched shop",
    "signalReceived hook",
    "budgetChanged finance",
    "runCancelled support",
  ]);
});

test("no secret is stored or logged, and no state is logged", async () => {
  const { id, secret } = await weir.grant([Role.DISPATCH]);
  await bearing(other, secret).dispatch(parked);
  await refusal(bearing(other, `${secret}x`).dispatch(parked), Code.Unauthenticated);
  const client = new MongoClient(mongodbUri, { runtimeAdapters: { os } });
  const settings = client.db(other.env.WEIR_MONGODB_DATABASE).collection("settings");
  const stored = JSON.stringify(
    await settings
      .find()
      .toArray()
      .finally(() => client.close()),
  );
  await other.stop();

  expect(stored).toContain(id);
  for (const text of [stored, weir.service.process.output, other.process.output]) {
    expect(text).not.toContain(secret.slice(-43));
    expect(text).not.toContain("confidential");
  }
});

test("without authentication, the service does not start beyond loopback", async () => {
  const refused = new WeirProcess(["serve"], { ...other.env, WEIR_AUTH: "off", WEIR_HOST: "0.0.0.0" });
  expect(await refused.exited).toBe(1);
  expect(refused.output).toContain("must be loopback while authentication is off");
});
