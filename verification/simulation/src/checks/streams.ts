import type { ReadStreamResponse } from "@weir/sdk/proto";
import assert from "node:assert/strict";
import type { Account } from "./truth.js";

interface Chunk {
  readonly taskId: string;
  /** A compensation that runs again after it has ended begins afresh, and so writes again. */
  readonly undoes: boolean;
  readonly key: string;
  readonly token: string;
  readonly text: string;
}

/** What a page shows that reads a run's stream through every fault, and drops what is retracted. */
export class Reader {
  position = "";
  /** The run had ended when it stopped reading. A retry or a compensation may write more. */
  private ended = false;
  private shown: (Chunk & { readonly part: number })[] = [];

  constructor(readonly runId: string) {}

  take({ items, endStatus }: ReadStreamResponse): void {
    this.ended ||= endStatus !== 0;
    for (const { position, part, retracted, chunkJson } of items) {
      this.position = position;
      if (retracted) this.shown = this.shown.filter((chunk) => chunk.part !== part);
      else this.shown.push({ ...(JSON.parse(chunkJson) as Chunk), part });
      const texts = this.shown
        .filter(({ undoes }) => !undoes)
        .map(({ taskId, key, text }) => `${taskId} ${key} ${text}`);
      assert.equal(new Set(texts).size, texts.length, `a reader of run ${this.runId} shows a text twice`);
    }
  }

  /** It shows each stored step's chunks whole and in order, from the attempt that stored it. */
  checkAtRest({ rules, entries, deleted }: Account): void {
    const mayHaveGoneOn = entries.some(
      ({ event }) => event.type === "runRetried" || event.type === "compensationStarted",
    );
    if (deleted ?? (this.ended && mayHaveGoneOn)) return;
    for (const { token, key } of rules.steps.outputs) {
      const texts = this.shown
        .filter((chunk) => chunk.token === token && chunk.key === key)
        .map(({ text }) => text);
      assert.deepEqual(texts, ["first", "last"], `a reader does not show what ${key} of ${token} wrote`);
    }
  }
}
