import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const CHECK_EVERY_MS = 1000;
/** A collection stops the thread for a moment, and a replica that has only paused would grow again at once. */
const IDLE_CHECKS = 5;
const IDLE_UTILIZATION = 0.05;
const WORTH_RETURNING_BYTES = 64 * 1024 * 1024;

/** V8 gives memory back only once a process has stopped allocating, and a replica's timers never let it. */
function shrinkWhenIdle(): void {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc") as (options: object) => void;
  let since = performance.eventLoopUtilization();
  let idleChecks = 0;
  let leastBytes = getHeapStatistics().total_physical_size;
  setInterval(() => {
    idleChecks = performance.eventLoopUtilization(since).utilization < IDLE_UTILIZATION ? idleChecks + 1 : 0;
    if (
      idleChecks >= IDLE_CHECKS &&
      getHeapStatistics().total_physical_size > leastBytes + WORTH_RETURNING_BYTES
    ) {
      collect({ type: "major", execution: "sync", flavor: "last-resort" });
      leastBytes = getHeapStatistics().total_physical_size;
    }
    since = performance.eventLoopUtilization();
  }, CHECK_EVERY_MS).unref();
}

/** Suits V8's collector to a replica. Only flags that V8 reads anew each time take effect this late. */
export function tuneHeap(): void {
  // A whole batch of runs is alive at each young collection, which V8 takes for a sign that such objects last. It
  // would then allocate them in the old heap, where their garbage keeps young garbage alive too.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // By default the old heap may grow to four times what is alive in it.
  setFlagsFromString("--heap-growing-percent=50");
  shrinkWhenIdle();
}
