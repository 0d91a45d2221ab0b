import type { Message } from "@bufbuild/protobuf";
import { diag, DiagLogLevel, ROOT_CONTEXT, SpanStatusCode, trace, type Tracer } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { AlwaysOnSampler, BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { type LeasedTask, WorkerService } from "@weir/sdk/proto";
import type { Logger } from "pino";
import type { Call, Route } from "../api/route.js";
import type { Event } from "../engine/model/events.js";
import type { Run } from "../engine/model/run.js";
import { parseToken } from "../runtime/replica.js";
import { spanIdOf, spansEndedBy } from "./spans.js";
import { sampledContext } from "./traceparent.js";

/** Short, because a collector that is down must not hold up a shutdown. */
const EXPORT_WITHIN_MS = 3000;

function linked(response: Message): Message {
  for (const task of (response as { tasks?: LeasedTask[] }).tasks ?? []) {
    const caller = sampledContext(task.traceparent);
    const lease = caller && parseToken(task.token);
    if (lease) task.traceparent = `00-${caller.traceId}-${spanIdOf(lease.runId, lease.sequence)}-01`;
  }
  return response;
}

/** Sends the spans of runs and attempts to a collector. Import it lazily: it loads OpenTelemetry. */
export class Traces {
  private readonly provider: BasicTracerProvider;
  private readonly tracer: Tracer;
  /** The SDK takes ids from its generator alone. */
  private next = { traceId: "", spanId: "" };

  constructor(endpoint: string, log: Logger) {
    const warn = (reason: string): void => log.warn({ reason }, "spans were lost");
    diag.setLogger({ error: warn, warn, info: warn, debug: warn, verbose: warn }, DiagLogLevel.ERROR);
    const url = `${endpoint.replace(/\/$/, "")}/v1/traces`;
    const exporter = new OTLPTraceExporter({ url, timeoutMillis: EXPORT_WITHIN_MS });
    this.provider = new BasicTracerProvider({
      // The detector reads OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES, and what it finds wins.
      resource: resourceFromAttributes({ "service.name": "weir" }).merge(
        detectResources({ detectors: [envDetector] }),
      ),
      sampler: new AlwaysOnSampler(),
      idGenerator: { generateTraceId: () => this.next.traceId, generateSpanId: () => this.next.spanId },
      spanProcessors: [
        new BatchSpanProcessor(exporter, { scheduledDelayMillis: 1000, maxQueueSize: 16_384 }),
      ],
    });
    this.tracer = this.provider.getTracer("weir");
  }

  committed(before: Run | undefined, run: Run, events: readonly Event[], timeMs: number): void {
    const caller = sampledContext(run.origin.traceparent);
    if (!caller) return;
    for (const { name, spanId, parentId, startMs, failed, attributes } of spansEndedBy(before, run, events)) {
      this.next = { traceId: caller.traceId, spanId };
      const parent = trace.setSpanContext(ROOT_CONTEXT, { ...caller, spanId: parentId ?? caller.spanId });
      const span = this.tracer.startSpan(name, { startTime: new Date(startMs), attributes }, parent);
      if (failed) span.setStatus({ code: SpanStatusCode.ERROR });
      span.end(new Date(Math.max(timeMs, startMs)));
    }
  }

  /** Gives each leased task the context of its attempt's span, so that the worker's spans go under that. */
  linkTasks(route: Route): Route {
    if (route.method.parent !== WorkerService) return route;
    if (route.kind === "unary")
      return { ...route, handle: (request, call) => route.handle(request, call).then(linked) };
    const handle = async function* (request: Message, call: Call): AsyncGenerator<Message> {
      for await (const response of route.handle(request, call)) yield linked(response);
    };
    return { ...route, handle };
  }

  /** Sends what is left. */
  close(): Promise<void> {
    return this.provider.shutdown().catch((error: unknown) => diag.error(String(error)));
  }
}
