import { Worker as Thread } from "node:worker_threads";
import { WorkerService } from "../proto.js";
import type { Settings } from "../transport/options.js";
import type { Attempt } from "./attempt.js";
import type { WorkerSettings } from "./options.js";
import { type WatchdogData, watchOver } from "./watchdog-thread.js";

/** A length below 128 is its own encoding in protobuf. */
const ROW_BYTES = 128;
const MOST_ROWS = 50_000;

/** Keeps a worker's leases, from a thread of its own, while a handler blocks the event loop. */
export class Watchdog {
  private readonly signs = new Int32Array(new SharedArrayBuffer(8));
  private readonly table: Buffer;
  private readonly freeRows: number[];
  private thread: Thread | undefined;

  constructor(
    private readonly connection: Settings,
    private readonly settings: WorkerSettings,
  ) {
    // Beside those that run, a worker holds tasks that wait and results that are not yet acknowledged.
    const rows = Math.min(3 * settings.concurrency, MOST_ROWS);
    this.table = Buffer.from(new SharedArrayBuffer(rows * ROW_BYTES));
    this.freeRows = Array.from({ length: rows }, (_, index) => rows - 1 - index);
    this.signs[1] = 2 ** 31 - 1;
  }

  /** Shows that the event loop is turning. */
  tick(): void {
    Atomics.add(this.signs, 0, 1);
  }

  add(attempt: Attempt): void {
    const { token } = attempt.leased;
    this.thread ??= this.start();
    attempt.row = (token.length < ROW_BYTES ? this.freeRows.pop() : undefined) ?? -1;
    if (attempt.row < 0) return;
    const at = attempt.row * ROW_BYTES;
    this.table[at] = this.table.write(token, at + 1, "latin1");
    this.signs[1] = Math.min(this.signs[1] ?? 0, attempt.leaseMs);
  }

  delete({ row }: Attempt): void {
    if (row < 0) return;
    this.table[row * ROW_BYTES] = 0;
    this.freeRows.push(row);
  }

  /** Passes on the headers as they are now. The function that gives a token cannot be asked from the thread. */
  renewHeaders(thread = this.thread): void {
    const { typeName, method } = WorkerService;
    const own = { ":method": "POST", ":path": `/${typeName}/${method.heartbeat.name}`, te: "trailers" };
    try {
      thread?.postMessage({
        ...this.connection.metadata().getMap(),
        ...own,
        "content-type": "application/grpc",
      });
    } catch {
      // The next stream asks for a token too, and reports the failure.
    }
  }

  close(): void {
    void this.thread?.terminate();
  }

  private start(): Thread {
    const { addresses, tls, channelOptions } = this.connection;
    const workerData: WatchdogData = {
      signs: this.signs,
      table: this.table,
      rowBytes: ROW_BYTES,
      origins: addresses.map((address) => `${tls ? "https" : "http"}://${address.replace(/^dns:\/*/, "")}`),
      tls: { ...tls, servername: channelOptions["grpc.ssl_target_name_override"] },
    };
    const thread = new Thread(`(${watchOver.toString()})()`, {
      eval: true,
      workerData,
      execArgv: [],
      env: {},
    });
    thread.on("error", this.settings.onError).unref();
    this.renewHeaders(thread);
    return thread;
  }
}
