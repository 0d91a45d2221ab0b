/** A system's server and database, running. */
export interface Server {
  /** Tells clients and workers where it is. */
  env: Record<string, string>;
  /** Called once the worker is ready. */
  onWorker?(): Promise<void>;
  storedBytes(): Promise<number>;
}
