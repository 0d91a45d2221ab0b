import { ok, strictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { Weir } from "@weir/sdk";
import { MonitorService } from "@weir/sdk/proto";
import * as flows from "../weir/workflows.js";
import type { Item } from "./items.js";
import { MOST_GROWTH, type Scene, times } from "./scene.js";

const TURN_BYTES = 4000;
const CHUNK_EVERY_MS = 20;
const STREAM_SECONDS = 20;
const MOST_CHUNK_MS = 100;

async function turns(scene: Scene, steps: number): Promise<void> {
  const { weir, server } = scene;
  await scene.startWarmWorker();
  const converse = (): Promise<unknown> => weir.execute(flows.chat, { steps, bytes: TURN_BYTES });
  await converse();
  await scene.settle();
  const before = await server.storedBytes();
  await scene.timed("run", () => times(10, converse, 1));
  await scene.settle();
  const value = ((await server.storedBytes()) - before) / 10;
  scene.figures.push({ name: "stored bytes per run", value, mostGrowth: MOST_GROWTH });
}

/** The worker and the readers use different replicas. Each chunk is the time at which it was written. */
async function streams(scene: Scene, size: number): Promise<void> {
  const [writing, reading] = scene.server.env.WEIR_ADDRESS.split(",") as [string, string];
  const [writer, reader] = [new Weir({ address: writing }), new Weir({ address: reading })];
  const count = (STREAM_SECONDS * 1000) / CHUNK_EVERY_MS / scene.settings.shrink;
  const delaysMs: number[] = [];
  await scene.startWorker(writing);
  await scene.stage.observe(scene.settings.name, () =>
    Promise.all(
      Array.from({ length: size }, async (_, n) => {
        await sleep((2000 * n) / size);
        const { id } = await writer.dispatch(flows.ticker, { count, everyMs: CHUNK_EVERY_MS });
        let seen = 0;
        for await (const { chunk } of reader.run(id).stream<number>()) {
          ok(chunk !== undefined);
          // The first quarter warms all the processes up.
          if (++seen > count / 4) delaysMs.push(Date.now() - chunk);
        }
        strictEqual(seen, count);
      }),
    ),
  );
  await Promise.all([writer.close(), reader.close()]);
  delaysMs.sort((a, b) => a - b);
  for (const percent of [50, 99]) {
    const value = delaysMs[Math.floor((delaysMs.length * percent) / 100)] ?? NaN;
    scene.figures.push({ name: `write to read, p${percent} ms`, value, most: MOST_CHUNK_MS });
  }
}

async function waitingHandlers(scene: Scene, size: number): Promise<void> {
  const { weir } = scene;
  await scene.startWarmWorker();
  let ids: string[] = [];
  await scene.timed("park", async () => {
    ids = await scene.dispatchAll(size, (n) => weir.dispatch(flows.patient, { n }));
    for (let busy = true; busy; await sleep(500)) {
      const { queues } = await weir.call(MonitorService.method.listQueues, {});
      const { workers } = await weir.call(MonitorService.method.listWorkers, {});
      busy = queues.some(({ waitingRuns }) => waitingRuns > 0) || workers.some(({ load }) => load?.busySlots);
    }
  });
  await scene.settle();
  await scene.idle(["worker", "server", "database"]);
  await times(Math.min(size, 300), async (n) => {
    const run = weir.run(ids.at(-n) as string);
    strictEqual((await run.status()).status, "waiting_for_signal");
    await run.signal("go", { n });
    strictEqual((await run.result()).n, ((size - n) % size) + 1 + n);
  });
}

export const AGENTS: Item[] = [
  { name: "turns", unit: "turns of 4 KB", size: 100, play: turns },
  { name: "streams", unit: "streams", size: 50, replicas: 2, play: streams },
  { name: "waiting-handlers", unit: "handlers", size: 10_000, play: waitingHandlers },
];
