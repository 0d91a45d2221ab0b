import type { Job } from "../load.js";

export type Metric = "perSecond" | "p50Ms" | "p99Ms";

export interface Workload {
  name: string;
  title: string;
  job: Omit<Job, "seconds">;
  /** Weir's figure over Restate's: the least for a rate, the most for a time. */
  targets: Partial<Record<Metric, number>>;
  /** Only Weir runs it. The peers' figures are those of this other workload. */
  peersRun?: string;
  /** Whether the growth of the store is measured. */
  weighed?: true;
}

export const WORKLOADS: Workload[] = [
  {
    name: "steps3",
    title: "3 steps, 256 in flight",
    job: { kind: "steps", size: 3, inFlight: 256 },
    targets: { perSecond: 3 },
    weighed: true,
  },
  {
    name: "steps10",
    title: "10 steps, 256 in flight",
    job: { kind: "steps", size: 10, inFlight: 256 },
    targets: { perSecond: 3 },
    weighed: true,
  },
  {
    name: "stubs",
    title: "3 steps, 256 in flight, plain stubs",
    job: { kind: "stubs", size: 3, inFlight: 256 },
    targets: { perSecond: 2 },
    peersRun: "steps3",
  },
  {
    name: "flight64",
    title: "3 steps, 64 in flight",
    job: { kind: "steps", size: 3, inFlight: 64 },
    targets: { perSecond: 2, p99Ms: 0.5 },
  },
  {
    name: "children100",
    title: "A parent of 100 children",
    job: { kind: "children", size: 100, inFlight: 1 },
    targets: { p50Ms: 0.5 },
  },
  {
    name: "children1000",
    title: "A parent of 1,000 children",
    job: { kind: "children", size: 1000, inFlight: 1 },
    targets: { p50Ms: 0.5 },
  },
  {
    name: "used-key",
    title: "Dispatch with a used key, 64 in flight",
    job: { kind: "used-key", size: 3, inFlight: 64 },
    targets: { perSecond: 2 },
  },
  {
    name: "single",
    title: "One 3-step run at a time",
    job: { kind: "steps", size: 3, inFlight: 1 },
    targets: { p50Ms: 1 },
  },
  {
    name: "signal",
    title: "Signal to result",
    job: { kind: "signal", size: 0, inFlight: 1 },
    targets: { p50Ms: 1 },
  },
];
