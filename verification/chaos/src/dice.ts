import { hash } from "node:crypto";

/** Random choices that follow from a seed. */
export class Dice {
  private throws = 0;

  constructor(private readonly seed: string) {}

  /** From `min` to `max`, both included. */
  between(min: number, max: number): number {
    return min + (hash("sha256", `${this.seed}:${this.throws++}`, "buffer").readUInt32BE() % (max - min + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)] as T;
  }

  shuffle<T>(items: readonly T[]): T[] {
    const left = [...items];
    return items.flatMap(() => left.splice(this.between(0, left.length - 1), 1));
  }
}

/** Each row as many times as its weight. */
export function byWeight<Row extends { weight: number }>(rows: readonly Row[]): Row[] {
  return rows.flatMap((row) => Array<Row>(row.weight).fill(row));
}
