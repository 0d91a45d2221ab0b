import type { Logger } from "pino";
import { nodeHost, type Observer, Runtime } from "../runtime/replica.js";
import { type MongoOptions, openMongoStore } from "../store/mongo/connect.js";
import { Metrics } from "../telemetry/metrics.js";
import type { Traces } from "../telemetry/traces.js";
import { Authenticator } from "./access/authenticator.js";
import { Guard } from "./access/guard.js";
import { type JwtOptions, Jwts } from "./access/jwts.js";
import { createApi } from "./api.js";
import type { Api } from "./route.js";

export interface ApiOptions extends MongoOptions {
  readonly sweep: boolean;
  readonly log: Logger;
  readonly auth: boolean;
  readonly jwt: JwtOptions | undefined;
  readonly metrics: boolean;
  readonly otlpEndpoint: string | undefined;
}

function observerOf(metrics: Metrics | undefined, traces: Traces | undefined): Observer | undefined {
  if (!traces) return metrics?.observer;
  return {
    committed(before, run, events, timeMs): void {
      metrics?.observer.committed(before, run, events);
      traces.committed(before, run, events, timeMs);
    },
    changeLag: (lagMs) => metrics?.observer.changeLag(lagMs),
  };
}

/** Starts a replica on MongoDB. */
export async function openApi(options: ApiOptions): Promise<Api> {
  const { log, sweep, auth, jwt, otlpEndpoint } = options;
  const metrics = options.metrics ? new Metrics() : undefined;
  const traces = otlpEndpoint
    ? new (await import("../telemetry/traces.js")).Traces(otlpEndpoint, log)
    : undefined;
  const store = await openMongoStore(options, log);
  const runtime = new Runtime({ store, host: nodeHost, log, sweep, observer: observerOf(metrics, traces) });
  try {
    await runtime.start();
  } catch (error) {
    await store.close();
    throw error;
  }
  const api = createApi(runtime, metrics?.calls.count);
  const guard = new Guard(runtime.context, new Authenticator(runtime, jwt && new Jwts(jwt, log)), auth);
  return {
    ...api,
    // Metrics go outermost, so that they count the calls that the guard refuses.
    routes: api.routes
      .map((route) => traces?.linkTasks(route) ?? route)
      .map((route) => guard.protect(route))
      .map((route) => metrics?.calls.measure(route) ?? route),
    authenticates: auth,
    metrics:
      metrics &&
      (async (authorization): Promise<string> => {
        await guard.admitToMetrics(authorization);
        return metrics.scrape(runtime, api);
      }),
    close: () => api.close().finally(() => traces?.close()),
  };
}
