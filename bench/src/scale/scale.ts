import { Weir } from "@weir/sdk";
import type { Options } from "../options.js";
import { figure, type Report, table, verdict } from "../report.js";
import { startWeir } from "../servers/weir.js";
import { Stage } from "../stage.js";
import type { Item } from "./items.js";
import { type Figure, Scene } from "./scene.js";

const ITEM_LIMIT_MS = 60 * 60_000;

async function play(stage: Stage, item: Item, size: number, options: Options): Promise<Figure[]> {
  const server = await startWeir(stage, item.replicas);
  stage.addSelf("client");
  const weir = new Weir({ address: server.env.WEIR_ADDRESS });
  try {
    const scene = new Scene(stage, server, weir, { ...options, name: `${item.name}-${size}` });
    await stage.within(
      ITEM_LIMIT_MS,
      scene.warmUp().then(() => item.play(scene, size)),
    );
    const peak = { name: "server peak RSS MiB", value: scene.serverMib("VmHWM"), most: item.mostPeakMib };
    return [...scene.figures, peak];
  } finally {
    await weir.close();
  }
}

function row(small: Figure, largeValue = NaN): string[] {
  const growth = largeValue / small.value;
  const targets = [
    small.mostGrowth && `ratio ${verdict(growth, "≤", small.mostGrowth)}`,
    small.most && verdict(Math.max(small.value, largeValue), "≤", small.most),
  ];
  return [
    small.name,
    figure(small.value),
    figure(largeValue),
    figure(growth),
    targets.filter(Boolean).join(),
  ];
}

export async function scale(options: Options): Promise<Report> {
  const measurements: object[] = [];
  const failures: string[] = [];
  const rows: string[][] = [];
  for (const item of options.items) {
    const base = Math.ceil(item.size / options.shrink);
    const results: Figure[][] = [];
    for (const size of [base, base * 10]) {
      const title = `${item.name}, ${size} ${item.unit}`;
      console.error(title);
      try {
        const figures = await Stage.with(options.profileFolder, (stage) => play(stage, item, size, options));
        results.push(figures);
        measurements.push({ item: item.name, size, figures });
      } catch (error) {
        failures.push(`${title}: ${(error as Error).message}`);
        break;
      }
    }
    const [small = [], large = []] = results;
    const title = `${item.name}: ${base.toLocaleString("en-US")} ${item.unit}`;
    rows.push(...small.map((one, at) => [at === 0 ? title : "", ...row(one, large[at]?.value)]));
  }
  const markdown = table(["Item", "Figure", "At the size", "At ten times", "Ratio", "Target"], rows);
  return { markdown, measurements, failures };
}
