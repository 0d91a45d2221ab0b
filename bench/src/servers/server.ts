/** A system's server and database, running. */
export interface Server {
  /** Tells clients and workers where it is. */
  env: Record<string, string>;
  /** Called once the worker is ready. */
  onWorker?(): Promise<void>;
  /** The documents that the store has written so far, and the bytes that it has sent. */
  traffic?(): Promise<Traffic>;
  storedBytes(): Promise<number>;
}

export interface Traffic {
  writes: number;
  sentBytes: number;
}
