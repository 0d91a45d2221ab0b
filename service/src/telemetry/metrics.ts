import { Counter, Gauge, Registry } from "prom-client";
import type { Api } from "../api/route.js";
import { logFailure, type Runtime, sleep } from "../runtime/replica.js";
import { callMetrics } from "./call-metrics.js";
import { type QueueFigures, queueMetrics } from "./queue-metrics.js";
import { RunMetrics } from "./run-metrics.js";

/** The other figures are needed most when the database is slow, so a scrape does not wait for it longer. */
const QUEUES_WITHIN_MS = 3000;

/** One replica's figures, for Prometheus. */
export class Metrics {
  private readonly registry = new Registry();
  readonly observer = new RunMetrics(this.registry);
  readonly calls = callMetrics(this.registry);
  private readonly setQueues = queueMetrics(this.registry);
  private readonly ready = this.gauge("weir_ready", "1 while /readyz answers 200, else 0.");
  private readonly memory = this.gauge("process_resident_memory_bytes", "Resident memory.");
  private readonly busy = new Counter({
    name: "weir_busy_seconds_total",
    help: "Time in which the replica's one thread was not idle.",
    registers: [this.registry],
  });
  /** Scrapes that overlap share one read. */
  private reading: Promise<readonly QueueFigures[] | undefined> | undefined;

  async scrape(runtime: Runtime, api: Api): Promise<string> {
    const late = sleep(runtime.context.host, QUEUES_WITHIN_MS).then(() => undefined);
    this.setQueues(await Promise.race([(this.reading ??= this.readQueues(runtime)), late]));
    this.ready.set(api.ready() ? 1 : 0);
    this.memory.set(process.memoryUsage.rss());
    this.busy.reset();
    this.busy.inc(performance.eventLoopUtilization().active / 1000);
    return this.registry.metrics();
  }

  private readQueues(runtime: Runtime): Promise<readonly QueueFigures[] | undefined> {
    return runtime.monitor
      .allQueues()
      .catch((error: unknown) => void logFailure(runtime.context, "the queues could not be read")(error))
      .finally(() => (this.reading = undefined));
  }

  private gauge(name: string, help: string): Gauge {
    return new Gauge({ name, help, registers: [this.registry] });
  }
}
