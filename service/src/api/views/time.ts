import type { Duration, Timestamp } from "@bufbuild/protobuf/wkt";

// Messages in this folder are written out as literals: `create` would cost more than all else a view does.

export function timestampOf(ms: number): Timestamp {
  return {
    $typeName: "google.protobuf.Timestamp",
    seconds: BigInt(Math.floor(ms / 1000)),
    nanos: Math.floor(ms % 1000) * 1e6,
  };
}

export function durationOf(ms: number): Duration {
  return {
    $typeName: "google.protobuf.Duration",
    seconds: BigInt(Math.floor(ms / 1000)),
    nanos: (ms % 1000) * 1e6,
  };
}

export function timestampIfSet(ms: number | undefined): Timestamp | undefined {
  return ms === undefined ? undefined : timestampOf(ms);
}
