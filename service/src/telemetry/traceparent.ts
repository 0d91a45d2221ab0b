import { partOf } from "../engine/support/strings.js";

const TRACEPARENT = /^(?!ff)([\da-f]{2})-((?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2})(-.*)?$/;

/** A W3C trace context in the form of version 00. One that is not valid is ignored, as the standard asks. */
export function readTraceparent(header: string | undefined): string | undefined {
  if (header === undefined) return undefined;
  const [, version, fields, rest] = TRACEPARENT.exec(header) ?? [];
  if (fields === undefined || (version === "00" && rest !== undefined)) return undefined;
  return `00${partOf(header, "00".length, "00-".length + fields.length)}`;
}

export interface TraceContext {
  readonly traceId: string;
  readonly spanId: string;
  readonly traceFlags: number;
}

/** The parts of what `readTraceparent` returned, if the caller records this trace. */
export function sampledContext(traceparent: string | undefined): TraceContext | undefined {
  if (!traceparent) return undefined;
  const [, traceId = "", spanId = "", flags = ""] = traceparent.split("-");
  const traceFlags = parseInt(flags, 16);
  return traceFlags & 1 ? { traceId, spanId, traceFlags } : undefined;
}
