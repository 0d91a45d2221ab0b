import type { Duration } from "@bufbuild/protobuf/wkt";

/** Rounded up, so that nothing happens early. */
export function millisOf(duration: Duration): number {
  return Number(duration.seconds) * 1000 + Math.ceil(duration.nanos / 1e6);
}
