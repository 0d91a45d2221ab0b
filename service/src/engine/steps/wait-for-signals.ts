import {
  RunStatus,
  type SignalFilter,
  type WaitForSignal,
  type WaitForSignals,
  WaitMode,
  WaitType,
} from "@weir/sdk/proto";
import { contains, sameValue } from "../json/compare.js";
import { readStruct } from "../json/read.js";
import { type Member, membersOf, objectOf } from "../json/text.js";
import type { Signal } from "../model/inbox.js";
import type { Behaviour, StepContext, WaitView } from "../model/plan.js";
import { ALL, compileQuorum, type Quorum, verdictOf } from "../model/quorum.js";
import type { Run } from "../model/run.js";
import { lacking } from "./state-keys.js";

function compileFilter(
  filter: SignalFilter | undefined,
  path: string,
): (run: Run, signal: Signal) => boolean {
  if (!filter) return () => true;
  const { correlationKey, onlyNew } = filter;
  const pattern = filter.match && readStruct(filter.match, `${path}.filter.match`);

  function accepts(data: string, wanted: string | undefined): boolean {
    if (pattern && !contains(data, pattern)) return false;
    if (!correlationKey) return true;
    const given = new Map(membersOf(data)).get(correlationKey);
    return given !== undefined && wanted !== undefined && sameValue(given, wanted);
  }

  // Signals that do not match stay stored, and would otherwise be parsed again on every command.
  const judged = new WeakMap<Signal, { wanted: string | undefined; accepted: boolean }>();
  return (run, signal) => {
    if (onlyNew && signal.sequence < run.visit) return false;
    const wanted = correlationKey ? run.state.get(correlationKey) : undefined;
    const known = judged.get(signal);
    if (known && known.wanted === wanted) return known.accepted;
    const accepted = accepts(signal.data, wanted);
    judged.set(signal, { wanted, accepted });
    return accepted;
  };
}

function signalWait(
  { resultKey, filter }: WaitForSignal | WaitForSignals,
  { path }: StepContext,
  names: readonly string[],
  quorum: Quorum,
  resultOf: (signals: Signal[]) => string,
): Behaviour {
  const wanted = new Set(names);
  const passes = compileFilter(filter, path);

  /** The oldest signal that passes for each name, oldest first. */
  function matches(run: Run): Map<string, Signal> {
    const found = new Map<string, Signal>();
    for (const signal of run.inbox.signals) {
      if (wanted.has(signal.name) && !found.has(signal.name) && passes(run, signal))
        found.set(signal.name, signal);
    }
    return found;
  }

  return {
    status: RunStatus.WAITING_FOR_SIGNAL,
    resultKey,
    advance(decision): void {
      const { run } = decision;
      if (filter?.correlationKey && run.state.get(filter.correlationKey) === undefined) {
        decision.fail(lacking(run.state, filter.correlationKey, "a value to correlate signals with"));
        return;
      }
      const found = matches(run);
      if (verdictOf(quorum, names.length, found.size, 0) !== "met") return;
      const taken =
        quorum.mode === WaitMode.ANY
          ? [...found.values()].slice(0, 1)
          : names.flatMap((name) => found.get(name) ?? []);
      const members: Member[] = resultKey
        ? [[resultKey, resultOf(taken)]]
        : taken.flatMap(({ data }) => membersOf(data));
      decision.completeStep([...new Map(members)], { signals: taken.map(({ sequence }) => sequence) });
    },
    view(run): WaitView {
      const found = matches(run);
      const standing = (name: string): "matched" | "remaining" => (found.has(name) ? "matched" : "remaining");
      return {
        type: WaitType.SIGNAL,
        ...quorum,
        members: { all: names, matched: found.size, failed: 0, standing },
      };
    },
  };
}

export function waitForSignal(message: WaitForSignal, context: StepContext): Behaviour {
  return signalWait(message, context, [message.name], ALL, ([signal]) => signal?.data ?? "{}");
}

export function waitForSignals(message: WaitForSignals, context: StepContext): Behaviour {
  const names = [...new Set(message.names)];
  return signalWait(message, context, names, compileQuorum(message, context.path, names.length), (signals) =>
    objectOf(signals.map(({ name, data }) => [name, data])),
  );
}
