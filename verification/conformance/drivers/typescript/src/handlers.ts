import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { handler, PermanentError, type Task, type UndoTask } from "@weir/sdk";

const released = new Set<string>();
const releases = new EventEmitter();
export const lastTasks = new Map<string, Task>();

export function send(message: object): void {
  console.log(JSON.stringify(message));
}

export function release(runId: string): void {
  released.add(runId);
  releases.emit(runId);
}

export async function hold(task: Task, stoppedBy?: AbortSignal): Promise<object> {
  const { runId, attempt, id: taskId, signal } = task;
  lastTasks.set(runId, task);
  send({ notice: "started", runId, attempt, taskId });
  signal.addEventListener("abort", () => send({ notice: "aborted", runId }));
  if (!released.has(runId)) await once(releases, runId, { signal: stoppedBy });
  return { held: true };
}

export const HANDLERS = [
  handler("echo", ({ n, value }: { n: number | bigint; value: unknown }, { stepName: step }) => ({
    n: BigInt(n) + 1n,
    [step]: value,
  })),
  handler("hold", (_state: object, task) => hold(task, task.signal)),
  handler("persist", (_state: object, task) => hold(task)),
  handler("block", ({ ms }: { ms: number }) => {
    for (const untilMs = performance.now() + ms; performance.now() < untilMs;);
  }),
  handler("risk", async ({ ms, crash }: { ms: number; crash?: boolean }, { runId, attempt, id: taskId }) => {
    send({ notice: "started", runId, attempt, taskId });
    await sleep(ms);
    if (crash) process.kill(process.pid, "SIGKILL");
  }),
  handler("spoil", ({ n, doc }: { n: number; doc: unknown[] }) => ({ n: n + 1, seen: doc.splice(0).length })),
  handler("wrap", () => {
    throw new Error("outer", { cause: new Error("inner") });
  }),
  handler("undo", (_state: object, { runId, undo }: UndoTask<object>) => {
    const { cause, reason = "", failure, outcomeKnown, taskId = "", taskIds, result = {} } = undo;
    const resultKeys = Object.keys(result).sort();
    send({
      notice: "undone",
      runId,
      cause,
      reason,
      failedStep: failure?.step ?? "",
      outcomeKnown,
      taskId,
      taskIds,
      resultKeys,
    });
  }),
  handler("fail", ({ message, permanent }: { message: string; permanent: boolean }) => {
    throw permanent ? new PermanentError(message) : new Error(message);
  }),
];
