import { EventEmitter, once } from "node:events";
import { handler, PermanentError } from "@weir/sdk";

const released = new Set<string>();
const releases = new EventEmitter();

export function send(message: object): void {
  console.log(JSON.stringify(message));
}

export function release(runId: string): void {
  released.add(runId);
  releases.emit(runId);
}

export const HANDLERS = [
  handler("echo", ({ n, value }: { n: number | bigint; value: unknown }, { step }) => ({
    n: BigInt(n) + 1n,
    [step]: value,
  })),
  handler("hold", async (_state: object, { runId, attempt, signal }) => {
    send({ notice: "started", runId, attempt });
    signal.addEventListener("abort", () => send({ notice: "aborted", runId }));
    if (!released.has(runId)) await once(releases, runId, { signal });
    return { held: true };
  }),
  handler("fail", ({ message, permanent }: { message: string; permanent: boolean }) => {
    throw permanent ? new PermanentError(message) : new Error(message);
  }),
];
