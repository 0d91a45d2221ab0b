import type { GateAnswer } from "@weir/sdk/proto";
import { type Tree, treeOf } from "../support/tree.js";
import type { Appliers } from "./applier.js";
import { type Draft, stepOf } from "./run.js";

export interface Signal {
  readonly sequence: number;
  readonly name: string;
  readonly data: string;
  readonly bytes: number;
}

/** What callers have sent a run. */
export interface Inbox {
  /** Those that no wait has taken yet. */
  readonly signals: readonly Signal[];
  /** The ids of the signals, answers and retries that it has had, each of which counts once. */
  readonly callIds: Tree<string, true>;
  /** The indexes of the gates that have asked for an answer, not counting the current visit. */
  readonly askedGates: Tree<number, true>;
  /** So has a gate of a handler that is no longer open. */
  readonly handlerAsked: boolean;
}

export const EMPTY_INBOX: Inbox = {
  signals: [],
  callIds: treeOf(),
  askedGates: treeOf(),
  handlerAsked: false,
};

export type InboxEvent =
  | { type: "signalReceived"; name: string; data: string; id: string }
  | { type: "gateAnswered"; answer: GateAnswer; data: string; id: string };

export function rememberCall(run: Draft, id: string | undefined): void {
  if (id) run.inbox = { ...run.inbox, callIds: run.inbox.callIds.with(id, true, true) };
}

/** If the run is at a gate, notes that answers to that visit may still be on their way. */
export function closeGateVisit(run: Draft): void {
  if (stepOf(run).gate)
    run.inbox = { ...run.inbox, askedGates: run.inbox.askedGates.with(run.stepIndex, true, true) };
}

export function takeSignals(run: Draft, sequences: readonly number[]): void {
  run.inbox = {
    ...run.inbox,
    signals: run.inbox.signals.filter(({ sequence }) => !sequences.includes(sequence)),
  };
}

export const inboxAppliers: Appliers<InboxEvent> = {
  signalReceived(run, { name, data, id }) {
    const signal = { sequence: run.sequence, name, data, bytes: Buffer.byteLength(data) };
    run.inbox = { ...run.inbox, signals: [...run.inbox.signals, signal] };
    rememberCall(run, id);
  },

  gateAnswered: (run, { id }) => rememberCall(run, id),
};
