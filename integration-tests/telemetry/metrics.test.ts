import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "@jest/globals";
import { Code } from "@connectrpc/connect";
import { Role } from "@weir/sdk/proto";
import { bearing, type Secured, startSecured } from "../access/secured.js";
import { task, workflow } from "../support/definitions.js";
import { byId, eventually, inline, PATIENCE, refusal } from "../support/driver.js";
import { ROOT, type Service } from "../support/index.js";

let weir: Secured;
let other: Service;
beforeAll(async () => {
  weir = await startSecured();
  other = await weir.service.replica();
});

function scrape({ httpUrl }: Service, secret = weir.rootSecret) {
  return fetch(`${httpUrl}/metrics`, { headers: { authorization: `Bearer ${secret}` } });
}

async function samples(service: Service) {
  const lines = (await (await scrape(service)).text()).matchAll(/^([^#\s]\S*) (\S+)$/gm);
  return Object.fromEntries([...lines].map(([, series, value]) => [series!, Number(value)]));
}

test("only a reader of every namespace may scrape", async () => {
  const statusWith = async (role: Role, namespace: string) =>
    (await scrape(other, (await weir.grant([role], [namespace])).secret)).status;
  expect((await scrape(other, "")).status).toBe(401);
  expect(await statusWith(Role.ADMIN, "blue")).toBe(403);
  expect(await statusWith(Role.WORK, "*")).toBe(403);
  expect(await statusWith(Role.READ, "*")).toBe(200);
});

test("calls, runs, tasks, breaches, queues and lag are counted", async () => {
  const { root, service } = weir;
  await root.dispatch(inline(workflow([task("idle")])));
  const costly = workflow([task("pay"), { ...task("pay", { costUnits: 5 }), name: "again" }], {
    budget: { maxCostUnits: 2 },
  });
  const run = byId((await root.dispatch(inline(costly))).run!);
  const poll = { handlers: [{ name: "pay" }], wait: PATIENCE };
  const { token } = (await root.pollTasks(poll)).tasks[0]!;
  await root.reportTasks({ results: [{ token, outcome: { case: "outputJson", value: "{}" } }], next: poll });
  await root.getRun({ ...run, wait: PATIENCE });
  await refusal(bearing(service, undefined).getRun(run), Code.Unauthenticated);

  const idle = '{namespace="blue",queue="default",handler="idle"}';
  await eventually(async () => expect((await samples(other))[`weir_queue_waiting_runs${idle}`]).toBe(1));
  const there = await samples(other);
  expect(there[`weir_queue_oldest_age_seconds${idle}`]).toBeGreaterThan(0);
  await eventually(async () =>
    expect((await samples(other)).weir_change_stream_lag_seconds_count).toBeGreaterThan(0),
  );
  await samples(service);
  expect(await samples(service)).toMatchObject({
    'weir_calls_total{method="Dispatch",code="ok"}': 2,
    'weir_calls_total{method="GetRun",code="unauthenticated"}': 1,
    'weir_call_duration_seconds_count{method="Dispatch",held="false"}': 2,
    'weir_call_duration_seconds_count{method="GetRun",held="true"}': 1,
    'weir_runs_started_total{namespace="blue"}': 2,
    'weir_runs_ended_total{namespace="blue",status="failed"}': 1,
    'weir_tasks_leased_total{namespace="blue"}': 1,
    'weir_tasks_ended_total{namespace="blue",outcome="completed"}': 1,
    'weir_budget_breaches_total{namespace="blue",limit="max_cost_units"}': 1,
    weir_ready: 1,
    weir_queues_read: 1,
  });
});

test("a series is there at 0 before its first event, which Prometheus would otherwise not see as a rise", async () => {
  const fresh = await other.replica();
  const ofNamespace = (namespace: string) => ({
    [`weir_tasks_ended_total{namespace="${namespace}",outcome="lost"}`]: 0,
    [`weir_runs_ended_total{namespace="${namespace}",status="failed"}`]: 0,
    [`weir_budget_breaches_total{namespace="${namespace}",limit="max_cost_units"}`]: 0,
    [`weir_budget_breaches_total{namespace="${namespace}",limit="max_tree_runs"}`]: 0,
  });
  expect(await samples(fresh)).toMatchObject({
    'weir_calls_total{method="Dispatch",code="internal"}': 0,
    'weir_calls_total{method="WatchRun",code="data_loss"}': 0,
    'weir_calls_total{method="PollTasks",code="resource_exhausted"}': 0,
    'weir_calls_total{method="GetRun",code="unauthenticated"}': 0,
    'weir_open_streams{method="WatchRun"}': 0,
    ...ofNamespace("default"),
    ...ofNamespace("(other)"),
  });
  await bearing(fresh, weir.rootSecret, "green").dispatch(inline(workflow([task("idle")])));
  expect(await samples(fresh)).toMatchObject(ofNamespace("green"));
});

test("the manual lists exactly the metrics that there are", async () => {
  const names = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, name]) => name).sort();
  expect(
    names(readFileSync(join(ROOT, "docs/operations.md"), "utf8"), /^\| `((?:weir|process)_\w+)`/gm),
  ).toEqual(names(await (await scrape(other)).text(), /^# TYPE (\w+)/gm));
});

test("metrics need no token without authentication, and can be turned off", async () => {
  expect((await scrape(await other.replica({ WEIR_AUTH: "off" }), "")).status).toBe(200);
  expect((await scrape(await other.replica({ WEIR_METRICS: "off" }))).status).toBe(404);
});
