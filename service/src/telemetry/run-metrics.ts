import { FailureReason } from "@weir/sdk/proto";
import { Counter, Histogram, type Registry } from "prom-client";
import { DEFAULT_NAMESPACE } from "../api/validate.js";
import { LIMIT_NAMES } from "../engine/model/budget.js";
import type { Event } from "../engine/model/events.js";
import type { Run } from "../engine/model/run.js";
import type { Observer } from "../runtime/replica.js";
import { boundedLabel, OTHER } from "./bounded-label.js";
import { SECONDS_BUCKETS } from "./call-metrics.js";

const MAX_NAMESPACES = 200;

type Counted = Event["type"] | "leaseLost";
type Tally = Partial<Record<Counted, number>>;

/** Each counter's series: the event that it counts, and the labels that it has beside the namespace. */
const COUNTERS: { name: string; help: string; label?: string; series: Partial<Record<Counted, string>> }[] = [
  {
    name: "weir_runs_started_total",
    help: "Runs created, children included.",
    series: { runDispatched: "" },
  },
  {
    name: "weir_runs_ended_total",
    help: "Ends of runs. A run that is retried ends again.",
    label: "status",
    series: { runCompleted: "completed", runFailed: "failed", runCancelled: "cancelled" },
  },
  { name: "weir_tasks_leased_total", help: "Attempts handed to workers.", series: { taskLeased: "" } },
  {
    name: "weir_tasks_ended_total",
    help: "Attempts that a worker reported, or whose lease was lost.",
    label: "outcome",
    series: { taskCompleted: "completed", taskFailed: "failed", taskReleased: "released", leaseLost: "lost" },
  },
];

/** Counts what this replica commits. An event costs one addition: prom-client sees the sums only at a scrape. */
export class RunMetrics implements Observer {
  private readonly tallies = new Map<string, Tally>();
  private readonly namespaceLabel = boundedLabel(MAX_NAMESPACES);
  private readonly breaches: Counter;
  private readonly lag: Histogram;

  constructor(registry: Registry) {
    const { tallies } = this;
    const registers = [registry];
    for (const { name, help, label, series } of COUNTERS) {
      const collect = (): void => {
        counter.reset();
        for (const [namespace, tally] of tallies)
          for (const [counted, value] of Object.entries(series))
            counter.inc({ namespace, ...(label && { [label]: value }) }, tally[counted as Counted] ?? 0);
      };
      const labelNames = label ? ["namespace", label] : ["namespace"];
      const counter: Counter = new Counter({ name, help, labelNames, registers, collect });
    }
    this.breaches = new Counter({
      name: "weir_budget_breaches_total",
      help: "Runs that failed on a limit of their budget.",
      labelNames: ["namespace", "limit"],
      registers,
    });
    this.lag = new Histogram({
      name: "weir_change_stream_lag_seconds",
      help: "How long after another replica posted a notice this one got it.",
      buckets: SECONDS_BUCKETS,
      registers,
    });
    for (const namespace of [this.namespaceLabel(DEFAULT_NAMESPACE), OTHER]) this.begin(namespace);
  }

  committed(_before: Run | undefined, run: Run, events: readonly Event[]): void {
    const namespace = this.namespaceLabel(run.origin.namespace);
    const tally = this.tallies.get(namespace) ?? this.begin(namespace);
    for (const event of events) {
      const counted = event.type === "taskFailed" && event.lost ? "leaseLost" : event.type;
      tally[counted] = (tally[counted] ?? 0) + 1;
      if (event.type === "runFailed" && event.failure.reason === FailureReason.BUDGET_EXCEEDED)
        this.breaches.inc({ namespace, limit: event.failure.breach?.limitName ?? "" });
    }
  }

  changeLag(lagMs: number): void {
    this.lag.observe(Math.max(lagMs, 0) / 1000);
  }

  /** Makes all of a namespace's series, at 0. Prometheus sees no rise in one that is born at 1. */
  private begin(namespace: string): Tally {
    const tally = {};
    this.tallies.set(namespace, tally);
    for (const limit of LIMIT_NAMES) this.breaches.inc({ namespace, limit }, 0);
    return tally;
  }
}
