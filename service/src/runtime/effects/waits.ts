import { Harvest, winnersOf } from "../../engine/commands/dependencies.js";
import {
  addressOfMember,
  DependencyWait,
  planOfWait,
  type Sighting,
  sightingOf,
  waitsOf,
  waitVerdict,
} from "../../engine/model/progress/dependencies.js";
import type { Run } from "../../engine/model/run.js";
import { needsLook } from "../../engine/owed.js";
import { addressOf } from "../../engine/support/ids.js";
import type { Edge } from "../../store/store.js";
import { UnreadableRun } from "../commit/journal.js";
import { byId, byKey, ignoreNotFound, refOf, type RunRef } from "../commit/refs.js";
import type { Runs } from "../commit/runs.js";
import { type Context, logFailure } from "../support/context.js";
import { entityHeapBytes } from "../support/footprint.js";
import { sleep } from "../support/host.js";
import { inPages, nextPageSize } from "../support/pages.js";
import { TIMING } from "../support/timing.js";
import { findDeadlock } from "./deadlocks.js";

const STATES_PER_PAGE = 16;
/** Of one run's handlers. Each look may hold as much as two states. */
const LOOKS_AT_ONCE = 16;

function memberRef(waiter: Run, wait: DependencyWait, member: string): RunRef {
  return (planOfWait(waiter, wait)?.byKey ? byKey : byId)(waiter.origin.namespace, member);
}

/**
 * Runs waiting for runs. A waiter stores its edges and then reads its dependencies; a dependency commits its
 * end and then reads its edges. Whichever write is later, the read after it sees the other.
 */
export class Waits {
  /** Until when some wait may have this replica as its home. */
  private homeUntilMs = 0;
  private gathering: Promise<unknown> | undefined;

  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
  ) {}

  /** The waiter's side. */
  async look(run: Run): Promise<void> {
    const waits = waitsOf(run).filter((wait) => needsLook(run, wait));
    let failure: PromiseRejectedResult | undefined;
    while (waits.length > 0) {
      const looks = await Promise.allSettled(
        waits.splice(0, LOOKS_AT_ONCE).map((wait) => this.lookAt(run, wait)),
      );
      failure ??= looks.find((look) => look.status === "rejected");
    }
    if (failure) throw failure.reason;
  }

  private async lookAt(run: Run, wait: DependencyWait): Promise<void> {
    const { namespace } = run.origin;
    if (!wait.registered) {
      const { clock, io, replicaId: home } = this.context;
      const homeUntilMs = (this.homeUntilMs = clock.nowMs() + TIMING.cacheMs);
      await io.addWait.add({
        namespace,
        waiterId: run.id,
        epoch: wait.epoch,
        addresses: wait.ids.map((id) => addressOfMember(run, wait, id)),
        home,
        homeUntilMs,
      });
    }

    const undecided = waitVerdict(run, wait) === "open";
    // A registered wait that is undecided is looked at only because a failure or a retry may have left it no way out.
    const open =
      wait.registered && undecided
        ? []
        : wait.ids.filter((id) => wait.members.get(id)?.outcome !== "completed");
    const found = open.map((): Sighting | undefined => undefined);
    const unreadable: UnreadableRun[] = [];
    const causes: (string | undefined)[] = [];
    const [cycle] = await Promise.all([
      undecided ? findDeadlock(this.context, this.runs, run) : undefined,
      inPages(open, async (id, index) => {
        try {
          const revision = await this.runs.read(memberRef(run, wait, id));
          found[index] = revision && { ...sightingOf(revision.run), id };
          causes[index] = revision?.run.end?.failure?.message;
          return revision?.run;
        } catch (error) {
          if (!(error instanceof UnreadableRun)) throw error;
          unreadable.push(error);
          found[index] = { id, sequence: 0, outcome: "active" };
          return undefined;
        }
      }),
    ]);
    const sightings = found.filter((sighting) => sighting !== undefined);
    const missingIds = planOfWait(run, wait)?.byKey ? [] : open.filter((_id, index) => !found[index]);
    const winners = missingIds.length === 0 ? winnersOf(run, wait, sightings) : undefined;
    // A dependency that cannot be read may have ended, and would send no news. So this is tried again, unless the others
    // meet the wait.
    if (unreadable[0] && !winners) throw unreadable[0];
    const harvest = winners && (await this.harvest(run, wait, winners, missingIds));
    const checked = undecided ? { cycle, checkedSetbacks: wait.setbacks } : {};
    await this.runs.submit(refOf(run), {
      kind: "look",
      epoch: wait.epoch,
      sightings,
      missingIds,
      harvest,
      cause: causes.find(Boolean),
      ...checked,
    });
  }

  /** The dependency's side. It resolves once every waiter has committed the news. */
  async announce(run: Run): Promise<void> {
    const { clock, host, io, replicaId } = this.context;
    // No wait here is fresh enough to be in a hurry, so the runs that end within a moment can share one read.
    if (clock.nowMs() >= this.homeUntilMs)
      await (this.gathering ??= sleep(host, TIMING.gatherMs).then(() => (this.gathering = undefined)));
    const edges = await io.readEdges.add(addressOf(run.id));
    if (edges.length === 0) return;
    const nowMs = clock.nowMs();
    const isAbroad = ({ home, homeUntilMs }: Edge): boolean => home !== replicaId && homeUntilMs > nowMs;
    const abroad = edges.filter(isAbroad);
    const here = edges.filter((edge) => !isAbroad(edge));
    // A wait's home hears of the end by a notice. By now it will have acted, if it is alive.
    const later = abroad.length > 0 && sleep(host, TIMING.handOverMs).then(() => this.tell(abroad, run));
    await Promise.all([this.tell(here, run), later]);
  }

  /** Another replica ended or retried a run. Acting at home keeps replicas from fighting over one waiter. */
  heard(runId: string): void {
    const { clock, io, replicaId } = this.context;
    if (clock.nowMs() >= this.homeUntilMs) return;
    const wake = async (): Promise<void> => {
      const edges = await io.readEdges.add(addressOf(runId));
      const mine = edges.filter(({ home, homeUntilMs }) => home === replicaId && homeUntilMs > clock.nowMs());
      const revision = mine.length > 0 && (await this.runs.read(byId(undefined, runId)));
      if (revision) await this.tell(mine, revision.run);
    };
    wake().catch(logFailure(this.context, "waiters could not be woken", runId));
  }

  private async tell(edges: readonly Edge[], dependency: Run): Promise<void> {
    const news = { kind: "news", sighting: sightingOf(dependency), key: dependency.origin.key } as const;
    await inPages(edges, async ({ waiterId }) => {
      const done = await this.runs
        .submit(byId(dependency.origin.namespace, waiterId), news)
        .catch(ignoreNotFound);
      return done?.revision.run;
    });
  }

  /** A winner that was deleted just as the wait began is added to `missingIds`. */
  private async harvest(
    waiter: Run,
    wait: DependencyWait,
    winners: readonly string[],
    missingIds: string[],
  ): Promise<Harvest> {
    const harvest = new Harvest(waiter, wait);
    for (let from = 0, size = STATES_PER_PAGE; from < winners.length && !harvest.overflowing;) {
      const ids = winners.slice(from, (from += size));
      let bytes = 0;
      const revisions = await Promise.all(ids.map((id) => this.runs.read(memberRef(waiter, wait, id))));
      for (const [index, revision] of revisions.entries()) {
        if (revision) harvest.add(ids[index] ?? "", revision.run.state.json);
        else missingIds.push(ids[index] ?? "");
        bytes += revision ? entityHeapBytes(revision.run) : 0;
      }
      size = nextPageSize(size, bytes);
    }
    return harvest;
  }
}
