import { randomBytes } from "node:crypto";
import { beforeAll, expect, test } from "@jest/globals";
import type { RunEvent } from "@weir/sdk/proto";
import { openDatabase } from "./robustness/helpers.js";
import { collect } from "./sdk/helpers.js";
import { range, task, workflow } from "./support/definitions.js";
import { byId, Driver, stateOf } from "./support/driver.js";
import { type Service, startService } from "./support/index.js";

const TURNS = 200;
const messages = range(TURNS).map(() => randomBytes(3000).toString("base64"));
const outputAt = (turn: number) =>
  JSON.stringify({ messages: messages.slice(0, turn + 1), _next_step: turn + 1 < TURNS ? "turn" : "_end" });
const isWhole = (events: RunEvent[], firstTurn = 0) =>
  events
    .flatMap(({ kind }) => (kind.case === "taskCompleted" ? kind.value.outputJson : []))
    .map((output, index) => output === outputAt(firstTurn + index));

let service: Service;
let run: { id: string };
let weir: Driver;
let watched: Promise<RunEvent[]>;

beforeAll(async () => {
  service = await startService();
  weir = new Driver(service);
  const other = new Driver(await service.replica(), "gRPC", weir.namespace);
  run = await weir.dispatch(workflow([{ name: "turn", ...task("turn", { next_steps: ["turn", "_end"] }) }]));
  watched = other.events(run);
  for (const turn of range(TURNS)) {
    const leased = await weir.lease("turn");
    expect(stateOf(leased).messages?.length ?? 0).toBe(turn);
    // Now and then a replica that must read the run takes the result.
    await (turn % 50 === 49 ? other : weir).complete(leased, outputAt(turn));
  }
  await watched;
}, 60_000);

test("a list that is returned whole on each of 200 turns is stored in under five times its final size", async () => {
  const db = openDatabase(service.env.WEIR_MONGODB_DATABASE);
  let bytes = 0;
  for (const name of ["headers", "commits", "snapshots"]) {
    const sum = { $group: { _id: null, bytes: { $sum: { $bsonSize: "$$ROOT" } } } };
    bytes += (await db.collection(name).aggregate([sum]).next())?.bytes ?? 0;
  }
  expect(bytes / outputAt(TURNS - 1).length).toBeLessThan(5);
});

test("a watcher on another replica is shown each output whole", async () => {
  expect(isWhole(await watched)).toEqual(Array(TURNS).fill(true));
});

test("a new replica has the whole state, and shows whole outputs from any point on", async () => {
  const fresh = new Driver(await service.replica(), "gRPC", weir.namespace);
  expect((await fresh.result(run)).messages.join()).toBe(messages.join());
  const completions = (await watched).filter(({ kind }) => kind.case === "taskCompleted");
  for (const turn of [195, 3, 120]) {
    const afterSequence = completions[turn]!.sequence - 1n;
    const { events } = await fresh.workflows.listEvents({ ...byId(run), afterSequence, pageSize: 9 });
    expect(new Set(isWhole(events, turn))).toEqual(new Set([true]));
  }
  const pieces = await collect(fresh.workflows.exportRun(byId(run)));
  const { events } = JSON.parse(pieces.map(({ jsonPiece }) => jsonPiece).join(""));
  const outputs = events.flatMap(
    (event: { task_completed?: { output_json: string } }) => event.task_completed?.output_json ?? [],
  );
  expect(outputs.map((output: string, turn: number) => output === outputAt(turn))).toEqual(
    Array(TURNS).fill(true),
  );
});
