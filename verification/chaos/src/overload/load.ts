import { setTimeout as sleep } from "node:timers/promises";
import { fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { prepare, type Prepared, type Wire } from "./wire.js";

export const { method: METHODS } = pb.WorkflowService;
/** The load's own memory needs a bound too. What it holds back for this is counted. */
const UNANSWERED_BYTES = 512 * 1024 * 1024;
const UNANSWERED_REQUESTS = 20_000;

export function dispatchOf(
  inputBytes: number,
  handler = "work",
  tasks = 1,
): MessageInitShape<typeof pb.DispatchRequestSchema> {
  const steps = Array.from({ length: tasks }, () => ({
    kind: { case: "task" as const, value: { handler } },
  }));
  return {
    target: { case: "definition", value: { name: "load", steps } },
    initialState: { case: "inputJson", value: JSON.stringify({ text: "x".repeat(inputBytes) }) },
  };
}

/** Sends dispatches of one shape, and notes every answer. */
export class Load {
  readonly acknowledged: string[] = [];
  /** How many dispatches failed with each code. */
  readonly failures = new Map<number, number>();
  /** For each request with a refusal, how long its whole answer took. */
  readonly refusalsMs: number[] = [];
  private readonly request: Prepared;

  /** A `batchSize` of 1 means unary calls. */
  constructor(
    private readonly wire: Wire,
    inputBytes: number,
    readonly batchSize: number,
    tasks = 1,
  ) {
    const value = dispatchOf(inputBytes, "work", tasks);
    const calls = Array.from({ length: batchSize }, () => ({ call: { case: "dispatch" as const, value } }));
    this.request = batchSize === 1 ? prepare(METHODS.dispatch, value) : prepare(METHODS.batch, { calls });
  }

  async send(): Promise<void> {
    const sentMs = performance.now();
    const { code, messages } = await this.wire.call(this.request);
    const answers = messages.flatMap((message): pb.BatchAnswer["answer"][] =>
      this.batchSize === 1
        ? [{ case: "dispatch", value: fromBinary(pb.DispatchResponseSchema, message) }]
        : fromBinary(pb.BatchResponseSchema, message).answers.map(({ answer }) => answer),
    );
    const codes = Array<number>(this.batchSize - answers.length).fill(code);
    for (const answer of answers) {
      if (answer.case === "dispatch") this.acknowledged.push(answer.value.run?.id ?? "");
      else if (answer.case === "error") codes.push(answer.value.code);
    }
    for (const failed of codes) this.failures.set(failed, (this.failures.get(failed) ?? 0) + 1);
    if (codes.length > 0) this.refusalsMs.push(performance.now() - sentMs);
  }

  /** Keeps this many dispatches under way for as long as `more` says so. */
  async closedLoop(dispatches: number, more: () => boolean): Promise<void> {
    const lanes = Array.from({ length: Math.ceil(dispatches / this.batchSize) }, async () => {
      while (more()) await this.send();
    });
    await Promise.all(lanes);
  }

  /** Sends by the clock, whatever comes back. Returns the number of dispatches sent, once all are answered. */
  async openLoop(perSecond: number, seconds: number): Promise<number> {
    const most = Math.min(UNANSWERED_REQUESTS, UNANSWERED_BYTES / this.request.body.length);
    const unanswered = new Set<Promise<unknown>>();
    let [due, sent] = [0, 0];
    for (const startMs = performance.now(); due < perSecond * seconds; await sleep(5)) {
      const elapsedSeconds = Math.min((performance.now() - startMs) / 1000, seconds);
      for (; due < perSecond * elapsedSeconds; due += this.batchSize) {
        if (unanswered.size >= most) continue;
        const answered: Promise<unknown> = this.send().then(() => unanswered.delete(answered));
        unanswered.add(answered);
        sent += this.batchSize;
      }
    }
    await Promise.all(unanswered);
    return sent;
  }
}
