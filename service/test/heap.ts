import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc") as () => void;

function liveBytes(): number {
  // The last text that a pattern was matched against stays alive until the next.
  /./.test("a");
  collect();
  return process.memoryUsage().heapUsed;
}

/** Makes `count` things, and returns one of them with the heap that each keeps alive. */
export function measure<T>(count: number, make: (index: number) => T): { sample: T; bytes: number } {
  // The first one also pays for compiling code.
  const sample = make(count);
  const before = liveBytes();
  const kept = Array.from({ length: count }, (_, index) => make(index));
  return { sample, bytes: (liveBytes() - before) / kept.length };
}

/** A text as it comes off the wire: flat, and shared with nothing. */
export function received(value: object | string): string {
  return Buffer.from(typeof value === "string" ? value : JSON.stringify(value)).toString();
}
