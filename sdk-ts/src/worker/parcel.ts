import type { MessageInitShape } from "@bufbuild/protobuf";
import type * as pb from "../proto.js";
import type { Attempt } from "./attempt.js";

/** What one request says, and of which attempts. It is kept until it is acknowledged, and else sent again. */
export interface Parcel {
  readonly results?: readonly Attempt[];
  readonly heartbeats?: readonly Attempt[];
  readonly costs?: readonly Attempt[];
  readonly starting?: readonly Attempt[];
}

/** In the order in which they are sent. A heartbeat that followed its task's result would take a slot again. */
export const PARTS = ["heartbeats", "costs", "starting", "results"] as const;

export interface Fields {
  results: MessageInitShape<typeof pb.TaskResultSchema>[];
  heartbeats: string[];
  costs: MessageInitShape<typeof pb.TaskCostSchema>[];
  starting: string[];
}

function tokenOf({ leased }: Attempt): string {
  return leased.token;
}

export function fieldsOf({ results = [], heartbeats = [], costs = [], starting = [] }: Parcel): Fields {
  return {
    results: results.map(({ leased: { token }, result, costUnits }) => ({
      token,
      outcome: result?.outcome,
      costUnits,
      interrupted: result?.interrupted,
      stillRunning: result?.stillRunning,
    })),
    heartbeats: heartbeats.map(tokenOf),
    costs: costs.map(({ leased: { token }, costUnits }) => ({ token, costUnits })),
    starting: starting.map(tokenOf),
  };
}
