const MIB = 1024 * 1024;

/** The service's own limits, which keep a run without a budget from harming the others. */
export const CEILINGS = {
  /** Leaves room for the rest of a status within the 4 MiB that a gRPC client reads by default. */
  stateBytes: 3 * MIB,
  jsonDepth: 100,
  transitions: 100_000,
  forEachItems: 100_000,
  runsPerStep: 10_000,
  generations: 32,
  pendingSignals: 1000,
  pendingSignalBytes: 6 * MIB,
  definitionBytes: MIB,
} as const;
