import { strictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { handler, ReleaseTask, Weir, workflow } from "@weir/sdk";
import { range, timeMs } from "../load.js";
import { median } from "../report.js";
import { steps } from "../weir/workflows.js";
import type { Item } from "./items.js";
import type { Scene } from "./scene.js";

const MOST_MS = 500;
const PROBES = 20;
const RESULTS = 5000;
const HANDLERS = 100;

const spinning = workflow<{ results: { ok: boolean }[] }>("spinning")
  .branch([{ when: "state.results.exists(r, !r.ok)", nextStep: "_end" }], { name: "check" })
  .repeat("check", { while: "true", maxIterations: 10_000 });

const releasing = workflow("releasing").step(
  handler("release", () => {
    throw new ReleaseTask({ afterMs: 0 });
  }),
);

/** Each keeps a namespace busy, or seemingly so, until its client is closed. */
const NEIGHBOURS: Record<string, { unit: string; size: number; begin(weir: Weir, size: number): unknown }> = {
  conditions: {
    unit: "runs",
    size: 5,
    begin(weir, size) {
      const results = range(RESULTS).map((index) => ({ index, ok: true, text: `result ${index}` }));
      return Promise.all(range(size).map(() => weir.dispatch(spinning, { results })));
    },
  },
  "idle-workers": {
    unit: "queues",
    size: 10,
    begin(weir, size) {
      const handlers = range(HANDLERS).map((index) => handler(`idle${index}`, () => ({})));
      for (const index of range(size)) weir.worker({ handlers, queue: `idle${index}` });
    },
  },
  releases: {
    unit: "runs",
    size: 10,
    begin(weir, size) {
      weir.worker({ workflows: [releasing] });
      return Promise.all(range(size).map(() => weir.dispatch(releasing, {})));
    },
  },
};

async function probe({ weir, figures, settings }: Scene): Promise<void> {
  const latenciesMs: number[] = [];
  for (const n of range(PROBES)) {
    await sleep((settings.settleSeconds * 1000) / PROBES);
    latenciesMs.push(await timeMs(async () => strictEqual((await weir.execute(steps(3), { n })).n, n + 3)));
  }
  figures.push(
    { name: "another namespace's run, p50 ms", value: median(latenciesMs) },
    { name: "the slowest, ms", value: Math.max(...latenciesMs), most: MOST_MS },
  );
}

export const BESIDE: Item[] = Object.entries(NEIGHBOURS).map(([name, { begin, ...item }]) => ({
  ...item,
  name: `beside-${name}`,
  async play(scene, size): Promise<void> {
    await scene.startWarmWorker();
    const neighbour = new Weir({ address: scene.server.env.WEIR_ADDRESS, namespace: "neighbour" });
    try {
      await Promise.all([begin(neighbour, size), probe(scene)]);
    } finally {
      await neighbour.close();
    }
  },
}));
