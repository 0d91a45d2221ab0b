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
  /** Unless its root sets max_tree_runs. */
  treeRuns: 100_000,
  /** What the completed steps that have a compensation merged, together. */
  undoBytes: 6 * MIB,
  /** With outputs that come late, which can no longer be refused by failing the run. */
  lateUndoBytes: 9 * MIB,
  /** Runs of one tree that have a tree limit of their own and start others. */
  treeBranches: 25_000,
  /** What the unfinished handlers of a run have stored and are waiting for, with 100 bytes more for each step. */
  handlerBytes: 32 * MIB,
  /** The waits for runs that a run's handlers have open at once. Each commit looks through them all. */
  handlerRunWaits: 1000,
  chunkBytes: MIB / 4,
  /** With 16 bytes more for each chunk, and with what was retracted. */
  streamBytes: 64 * MIB,
  artifacts: 500,
  artifactBytes: 256 * MIB,
  allArtifactBytes: 4096 * MIB,
  /** Roughly the bytes that one condition handles. */
  conditionCost: 20_000_000,
  /** The source of all the conditions of a definition. CEL is slow to parse. */
  conditionBytes: 64 * 1024,
} as const;
