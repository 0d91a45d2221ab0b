import { ok, strictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { timeMs } from "../load.js";
import { median } from "../report.js";
import { gate } from "../weir/workflows.js";
import { type Scene, times } from "./scene.js";

const MOST_SLOWDOWN = 1.25;
const PROBES = 300;
const PAGE_SIZE = 50;
const CALLS = ["dispatch", "signal", "list"] as const;

type Latencies = Record<(typeof CALLS)[number], number>;

/** The median latencies of calls made one at a time. It lists runs of its own, so that each page is full. */
async function probe({ weir, settings }: Scene): Promise<Latencies> {
  const count = Math.max(PROBES / settings.shrink, PAGE_SIZE);
  async function p50Ms(call: (n: number) => Promise<unknown>): Promise<number> {
    const latenciesMs: number[] = [];
    await times(count, async (n) => latenciesMs.push(await timeMs(() => call(n))), 1);
    return median(latenciesMs);
  }
  const ids: string[] = [];
  const dispatch = await p50Ms(async () => ids.push((await weir.dispatch(gate, {})).id));
  // A run that has come to rest is signalled and listed by another path than one that has just started.
  await sleep(settings.settleSeconds * 250);
  const list = await p50Ms(async () => {
    let listed = 0;
    for await (const run of weir.list({ workflowName: "gate", pageSize: PAGE_SIZE })) {
      strictEqual(run.workflowName, "gate");
      if (++listed === PAGE_SIZE) return;
    }
    throw new Error(`Only ${listed} runs were listed.`);
  });
  const signal = await p50Ms(async (n) => {
    strictEqual((await weir.run(ids[n] as string).signal("go", { n })).run.status, "completed");
  });
  return { dispatch, signal, list };
}

export async function parked(scene: Scene, size: number): Promise<void> {
  const { weir, server, figures } = scene;
  // The first pass warms these calls up.
  await probe(scene);
  const empty = await probe(scene);
  await scene.settle();
  const bytesBefore = await server.storedBytes();

  const keyOf = (n: number): string => `parked-${n}`;
  await scene.timed("park", () =>
    times(size, async (n) => ok((await weir.dispatch(gate, {}, { idempotencyKey: keyOf(n) })).created)),
  );
  await scene.settle();

  await scene.idle(["server", "database"]);

  const full = await probe(scene);
  for (const call of CALLS) {
    figures.push(
      { name: `${call}, p50 ms`, value: full[call] },
      { name: `${call}, over an empty database`, value: full[call] / empty[call], most: MOST_SLOWDOWN },
    );
  }
  figures.push({ name: "stored bytes per run", value: ((await server.storedBytes()) - bytesBefore) / size });

  const sampled = Math.min(size, PROBES);
  await times(sampled, async (n) => {
    const run = weir.runByKey(keyOf(Math.floor((n * size) / sampled)));
    await run.signal("go", { n });
    strictEqual((await run.result()).n, n);
  });
}
