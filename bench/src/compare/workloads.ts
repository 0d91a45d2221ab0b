import type { Job } from "../load.js";

export type Metric = "perSecond" | "p50Ms" | "p99Ms" | "cpuMsPerRun";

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
  /** Its runs last seconds, so it is measured for this many times as long. */
  stretch?: number;
  /** It runs only when it is named. */
  extra?: true;
}

export const WORKLOADS: Workload[] = [
  {
    name: "steps3",
    title: "3 steps, 256 in flight",
    job: { kind: "steps", size: 3, inFlight: 256 },
    targets: { perSecond: 3.5 },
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
    name: "document",
    title: "Document: 20 KB, and 3 steps that add 2 KB",
    job: {
      kind: "work",
      size: 3,
      inFlight: 256,
      shape: { documentBytes: 20_000, addBytes: 2000, sleepMs: 0 },
    },
    targets: { perSecond: 1.5 },
    weighed: true,
  },
  {
    name: "conversation",
    title: "Conversation: 40 steps that add 4 KB",
    job: { kind: "work", size: 40, inFlight: 64, shape: { documentBytes: 0, addBytes: 4000, sleepMs: 0 } },
    targets: { perSecond: 1 },
    weighed: true,
  },
  {
    name: "handler10",
    title: "10 steps inside a handler, 256 in flight",
    job: { kind: "handlerSteps", size: 10, inFlight: 256 },
    targets: { perSecond: 4 },
    peersRun: "steps10",
  },
  {
    name: "agent",
    title: "The conversation, as steps inside a handler",
    job: {
      kind: "handlerWork",
      size: 40,
      inFlight: 64,
      shape: { documentBytes: 0, addBytes: 4000, sleepMs: 0 },
    },
    targets: { perSecond: 1.5 },
    peersRun: "conversation",
  },
  {
    name: "slow",
    title: "Slow: 3 steps of about 1.5 s, 2,048 in flight",
    job: { kind: "work", size: 3, inFlight: 2048, shape: { documentBytes: 0, addBytes: 16, sleepMs: 1500 } },
    targets: { cpuMsPerRun: 0.5 },
    stretch: 3,
  },
  {
    name: "report",
    title: "Report: 150 KB, and 6 steps of about 0.2 s that add 9 KB",
    job: {
      kind: "work",
      size: 6,
      inFlight: 300,
      shape: { documentBytes: 150_000, addBytes: 9000, sleepMs: 200 },
    },
    targets: { cpuMsPerRun: 1 },
    extra: true,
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
    targets: { p50Ms: 0.7 },
  },
  {
    name: "signal",
    title: "Signal to result",
    job: { kind: "signal", size: 0, inFlight: 1 },
    targets: { p50Ms: 1 },
  },
];
