export const TIMING = {
  /** How long a run must be quiet before it rests. A run that moves on sooner saves two writes. */
  lingerMs: 1000,
  /** How long a header may show another status, or keep reminders waiting, while its run is never quiet. */
  catchUpMs: 2500,
  /** How often the header of a run that does not rest is given a later due time. */
  refreshMs: 5000,
  /** How long after such a write, a claim or a reminder another replica takes over. It bounds recovery. */
  graceMs: 7000,
  /** A run with a timer this near does not rest. Later ones are left to the sweep. */
  horizonMs: 2000,
  reviewEveryMs: 50,
  sweepEveryMs: 500,
  /** The sweep takes runs this long before they are due, so that their timers fire on time. */
  sweepAheadMs: 1000,
  /** A lane that nobody has polled here for this long has its tasks listed for all replicas. */
  coldLaneMs: 250,
  /** How often polled lanes and followed runs are read, in case a notice was lost. */
  recheckMs: 5000,
  /** How long a run is cached after its last change, and so how long a wait has a home. */
  cacheMs: 60_000,
  /** How long the journal of a deleted run is kept: well beyond the life of any cache entry. */
  tombstoneMs: 300_000,
  /** How often a busy ledger's journal is trimmed, to what is younger than that. */
  trimEveryMs: 60_000,
  /**
   * How long a commit is sent again while its outcome is unknown. With `cacheMs` it stays below `tombstoneMs`, so that the
   * journal of a run that was deleted meanwhile is still there to turn the commit away.
   */
  resendMs: 120_000,
  /** How often a replica checks that no newer release has upgraded the database. */
  formatMs: 2000,
  /** How often a replica writes down which workers poll it. */
  presenceMs: 10_000,
  /** How long a wait's home has to act on news before the replica that has the news does. */
  handOverMs: 100,
  /** How long a read that nobody is waiting for waits for others like it. */
  gatherMs: 50,
  /** How long a replica leaves a run alone when another says that it cannot get a commit in. */
  yieldMs: 25,
  /** A database call or a pause longer than this counts as an outage. */
  outageMs: 2000,
} as const;
