import type { DescMethod, Message } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { codeToString } from "@connectrpc/connect/protocol-connect";
import { Counter, Gauge, Histogram, type Registry } from "prom-client";
import type { Call, Route } from "../api/route.js";

export const SECONDS_BUCKETS = [0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60];

/** Prometheus sees no rise in a series that is born at 1, so those that are worth an alert begin at 0. */
const ALARMING_CODES = [
  Code.Internal,
  Code.DataLoss,
  Code.Unavailable,
  Code.ResourceExhausted,
  Code.Unauthenticated,
  Code.PermissionDenied,
].map(codeToString);

/** A call that asks to be held takes as long as its caller likes, which says nothing of the service. */
function isHeld(request: Message): boolean {
  return (request as { wait?: unknown }).wait !== undefined;
}

export interface CallMetrics {
  /** Wraps a route, so that its calls are counted and timed. */
  readonly measure: (route: Route) => Route;
  /** Counts a call that has ended. */
  readonly count: (method: DescMethod, error: unknown) => void;
}

export function callMetrics(registry: Registry): CallMetrics {
  const registers = [registry];
  const calls = new Counter({
    name: "weir_calls_total",
    help: "Calls that have ended.",
    labelNames: ["method", "code"],
    registers,
  });
  const durations = new Histogram({
    name: "weir_call_duration_seconds",
    help: "How long unary calls took. Those that asked to wait have held=true.",
    labelNames: ["method", "held"],
    buckets: SECONDS_BUCKETS,
    registers,
  });
  const streams = new Gauge({
    name: "weir_open_streams",
    help: "Streams that are open.",
    labelNames: ["method"],
    registers,
  });

  const count = ({ name: method }: DescMethod, error: unknown): void =>
    calls.inc({ method, code: error ? codeToString(ConnectError.from(error, Code.Internal).code) : "ok" });

  const measure = (route: Route): Route => {
    const method = route.method.name;
    for (const code of ["ok", ...ALARMING_CODES]) calls.inc({ method, code }, 0);
    if (route.kind !== "unary") streams.set({ method }, 0);
    if (route.kind === "unary") {
      const handle = async (request: Message, call: Call): Promise<Message> => {
        const startMs = performance.now();
        let failure: unknown;
        try {
          return await route.handle(request, call);
        } catch (error) {
          throw (failure = error);
        } finally {
          count(route.method, failure);
          durations.observe({ method, held: String(isHeld(request)) }, (performance.now() - startMs) / 1000);
        }
      };
      return { ...route, handle };
    }
    const handle = async function* (request: Message, call: Call): AsyncGenerator<Message> {
      streams.inc({ method });
      let failure: unknown;
      try {
        yield* route.handle(request, call);
      } catch (error) {
        throw (failure = error);
      } finally {
        count(route.method, failure);
        streams.dec({ method });
      }
    };
    return { ...route, handle };
  };
  return { measure, count };
}
