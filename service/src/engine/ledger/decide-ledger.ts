import { file, type Filing, heard, type Heard, recalled, type Recalled } from "./filing.js";
import { serveLine } from "./granting.js";
import type { Ledger } from "./ledger.js";
import { LedgerDecision, type LedgerEvent } from "./ledger-events.js";

export type LedgerCommand = Filing | Heard | Recalled;

const COMMANDS = { file, heard, recalled };

export type LedgerAnswerTo<C extends LedgerCommand> = ReturnType<(typeof COMMANDS)[C["kind"]]>;

export interface LedgerDecided<A> {
  readonly ledger: Ledger;
  readonly run?: undefined;
  readonly events: readonly LedgerEvent[];
  readonly answer: A;
}

/** The events that a command causes, and the ledger after them. */
export function decideLedger<C extends LedgerCommand>(
  ledger: Ledger,
  command: C,
  nowMs: number,
): LedgerDecided<LedgerAnswerTo<C>> {
  const decision = new LedgerDecision(ledger, nowMs);
  const act = COMMANDS[command.kind] as (decision: LedgerDecision, command: LedgerCommand) => unknown;
  const answer = act(decision, command) as LedgerAnswerTo<C>;
  serveLine(decision);
  return { ledger: decision.ledger, events: decision.events, answer };
}
