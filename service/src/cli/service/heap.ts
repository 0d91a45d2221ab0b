import { setFlagsFromString } from "node:v8";

/** Suits V8's collector to a replica. Only flags that V8 reads anew each time take effect this late. */
export function tuneHeap(): void {
  // A whole batch of runs is alive at each young collection, which V8 takes for a sign that such objects last. It
  // would then allocate them in the old heap, where their garbage keeps young garbage alive too.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // By default the old heap may grow to four times what is alive in it.
  setFlagsFromString("--heap-growing-percent=50");
}
