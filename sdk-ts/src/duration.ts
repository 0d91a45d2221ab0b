import { create } from "@bufbuild/protobuf";
import { type Duration, DurationSchema } from "@bufbuild/protobuf/wkt";
import { invalid } from "./errors.js";

const MAX_DURATION_MS = 315_576_000_000_000;

/** Unlike `durationFromMs`, takes fractions, which computed pauses often are. */
export function toDuration(what: string, ms: number): Duration {
  if (!Number.isFinite(ms) || ms < 0 || ms > MAX_DURATION_MS) {
    throw invalid(`${what} must be from 0 to ${MAX_DURATION_MS} milliseconds, not ${String(ms)}`);
  }
  return create(DurationSchema, {
    seconds: BigInt(Math.floor(ms / 1000)),
    nanos: Math.min(Math.round((ms % 1000) * 1e6), 999_999_999),
  });
}
