import type { LeasedTask } from "../src/engine/commands/lease.js";
import { type Answer, type Command, decide, dispatch } from "../src/engine/decide.js";
import { decideLedger, type LedgerAnswerTo, type LedgerCommand } from "../src/engine/ledger/decide-ledger.js";
import { ledgerWakeMs } from "../src/engine/ledger/granting.js";
import { EMPTY_LEDGER, pageToRecall } from "../src/engine/ledger/ledger.js";
import type { Caps, Statement } from "../src/engine/model/permits.js";
import type { Plan } from "../src/engine/model/plan.js";
import { type Lineage, type Run, stepOf } from "../src/engine/model/run.js";
import { owed } from "../src/engine/owed.js";
import { START_MS } from "./scenario.js";

/** One ledger, its members, and the messages between them, which arrive when and as often as a test likes. */
export class Network {
  readonly messages: (() => void)[] = [];
  nowMs = START_MS;
  ledger = EMPTY_LEDGER;
  private readonly runs = new Map<string, Run>();
  private readonly pages = new Map<number, readonly string[]>();
  private ledgerName = "";

  /** Without caps, the ledger is a tree's. */
  constructor(public caps?: Caps) {}

  get members(): Run[] {
    return [...this.runs.values()];
  }

  run(id: string): Run {
    const run = this.runs.get(id);
    if (!run) throw new Error(`no run is called ${id}`);
    return run;
  }

  add(id: string, plan: Plan, input: object, parent?: Lineage): void {
    const origin = { namespace: "default", createdUs: this.runs.size, labels: [], pins: [], parent };
    this.runs.set(id, dispatch({ id, plan, origin, input: JSON.stringify(input) }, this.nowMs).run);
  }

  send<C extends Command>(id: string, command: C): Answer<C> {
    const { run, answer } = decide(this.run(id), command, this.nowMs);
    this.runs.set(id, run);
    return answer;
  }

  /** Gives the ledger a command. */
  tell<C extends LedgerCommand>(command: C): LedgerAnswerTo<C> {
    const { ledger, events, answer } = decideLedger(this.ledger, command, this.nowMs);
    for (const event of events) if (event.type === "linePaged") this.pages.set(event.page, event.members);
    this.ledger = ledger;
    return answer;
  }

  lease(id: string, maxTasks = 1000): LeasedTask[] {
    const { queue = "", handler = "" } = stepOf(this.run(id)).task ?? {};
    const poll = { queue, handler, declaredCost: 0, workerId: "w", maxTasks, maxBytes: Infinity };
    return this.send(id, { kind: "lease", ...poll, limited: () => this.caps !== undefined });
  }

  /** Asks for these runs' tasks, and takes those that get a permit. */
  obtain(...ids: string[]): LeasedTask[] {
    const first = ids.flatMap((id) => this.lease(id));
    this.settle();
    return [...first, ...ids.flatMap((id) => this.lease(id))];
  }

  succeed({ runId, item, sequence }: LeasedTask, costUnits?: number): void {
    this.send(runId, { kind: "report", item, sequence, result: { kind: "output", json: "{}" }, costUnits });
  }

  /** Lets time pass, and wakes only the runs that asked for it. */
  pass(ms: number): void {
    this.nowMs += ms;
    if (ledgerWakeMs(this.ledger) <= this.nowMs)
      this.tell({ kind: "file", caps: this.caps ?? {}, confirms: true });
    for (const [id, run] of this.runs)
      if ((owed(run, this.nowMs).wakeAtMs ?? Infinity) <= this.nowMs)
        this.send(id, { kind: "tick", leases: [] });
  }

  /** Sends all that is owed, as the runtime does. */
  post(): void {
    for (const { memberships } of this.members) {
      for (const [name, { answered, stated }] of memberships.toArray()) {
        this.ledgerName = name;
        if (!answered && stated) this.messages.push(() => this.file(stated));
      }
    }
    const key = pageToRecall(this.ledger);
    const members = this.pages.get(this.ledger.pages.get(key ?? "")?.page ?? 0);
    if (key && members) {
      this.messages.push(() => {
        for (const id of members) {
          this.send(id, { kind: "recall", ledger: this.ledgerName });
          const { stated, answered } = this.run(id).memberships.get(this.ledgerName) ?? {};
          if (stated && !answered) this.file(stated, this.ledger.serial);
        }
        this.tell({ kind: "recalled", key });
      });
    }
    for (const [member, { answer }] of this.ledger.entries.toArray()) {
      if (!this.ledger.unheard.has(member)) continue;
      this.messages.push(() => {
        const known = this.send(member, { kind: "permit", ledger: this.ledgerName, ...answer });
        this.messages.push(() => {
          this.tell({ kind: "heard", member, answer, known });
        });
      });
    }
  }

  /** Delivers messages in order, until none is owed. */
  settle(): void {
    for (this.post(); this.messages.length > 0; this.post())
      while (this.messages.length > 0) this.messages.shift()?.();
  }

  private file(statement: Statement, asOf?: number): void {
    const again = this.tell({ kind: "file", caps: this.caps ?? {}, statement, asOf });
    if (again === undefined) return;
    const { stated, answered } = this.run(statement.member).memberships.get(this.ledgerName) ?? {};
    if (!answered && stated?.serial === statement.serial)
      this.messages.push(() => this.file(statement, again));
  }
}
