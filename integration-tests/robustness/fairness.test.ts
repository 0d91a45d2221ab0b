import { setMaxListeners } from "node:events";
import { beforeAll, expect, test } from "@jest/globals";
import { Code, ConnectError } from "@connectrpc/connect";
import { RunStatus } from "@weir/sdk/proto";
import { collect } from "../sdk/helpers.js";
import { range, signal, task, workflow } from "../support/definitions.js";
import { byId, Driver, inline } from "../support/driver.js";
import { type Service, startService } from "../support/index.js";
import { MIB } from "./helpers.js";

let service: Service;
beforeAll(async () => void (service = await startService()));

test("a namespace's backlog does not hold up another's single run", async () => {
  const [crowded, quiet] = [new Driver(service), new Driver(service)];
  const definition = workflow([task("a")]);
  const calls = range(1000).map(() => ({ call: { case: "dispatch" as const, value: inline(definition) } }));
  for (let batch = 0; batch < 3; batch++) {
    const answers = (await collect(crowded.workflows.batch({ calls }))).flatMap(
      (response) => response.answers,
    );
    expect(answers.filter(({ answer }) => answer.case === "dispatch")).toHaveLength(1000);
  }
  const run = await quiet.dispatch(definition);
  const [tasks] = await Promise.all([quiet.leaseMany("a", 1), crowded.leaseMany("a", 100)]);
  expect(tasks.map(({ runId }) => runId)).toEqual([run.id]);
  await quiet.complete(tasks[0]!, { done: true });
  expect(await quiet.result(run)).toEqual({ done: true });
  expect((await crowded.workflows.listRuns({ statuses: [RunStatus.COMPLETED] })).runs).toEqual([]);
});

test("a namespace whose watchers have used up its share is refused, while another is served", async () => {
  const [greedy, other] = [new Driver(service), new Driver(service)];
  const leaving = new AbortController();
  setMaxListeners(0, leaving.signal);
  async function watcher(weir: Driver) {
    const run = await weir.dispatch(workflow([signal("never")]), { text: "x".repeat(2 * MIB) });
    const request = { ...byId(run), afterSequence: run.sequence };
    return () => {
      const updates = weir.workflows.watchRun(request, { signal: leaving.signal })[Symbol.asyncIterator]();
      return updates.next().then(
        () => "served",
        (error: unknown) => Code[ConnectError.from(error).code],
      );
    };
  }
  const outcomes = await Promise.all(range(30).map(await watcher(greedy)));
  expect(new Set(outcomes)).toEqual(new Set(["served", "ResourceExhausted"]));
  expect(await (await watcher(other))()).toBe("served");
  leaving.abort();
});
