import type { Told } from "../client.js";
import { type Deed, stampsIn, workerOf, type WorkerLog } from "../worker-log.js";
import { Audit, leaseName, type Report } from "./audit.js";
import { checkDeeds } from "./deeds.js";
import type { StoredRun } from "./stored.js";

export interface Finding {
  readonly kind: Parameters<Report>[0];
  readonly subject: string;
  readonly what: string;
}

type About = (subject: string) => Report;
type Audits = ReadonlyMap<string, Audit>;

/** Compares what clients and workers were told with what is stored. */
export function check(stored: Iterable<StoredRun>, clients: readonly Told[], workers: WorkerLog): Finding[] {
  const findings: Finding[] = [];
  const about: About = (subject) => (kind, what) => findings.push({ kind, subject, what });
  const audits = new Map(Array.from(stored, (run) => [run.id, new Audit(run, about(run.id))]));
  const applied = new Set([...audits.values()].flatMap(({ stamps }) => stamps));
  checkOrigins(audits, clients, about);
  const idsByKey = new Map(Array.from(audits, ([id, { key }]) => [key, id]));
  for (const told of clients) {
    const id = told.dispatches[0]?.id ?? idsByKey.get(told.key) ?? told.key;
    checkClient(told, audits.get(id), applied, about(id));
  }
  checkWorkers(workers, audits, applied, about);
  const deeds = new Map<string, Deed[]>();
  for (const deed of workers.deeds) if (!deeds.get(deed.runId)?.push(deed)) deeds.set(deed.runId, [deed]);
  for (const [id, audit] of audits) checkDeeds(audit, deeds.get(id) ?? [], about(id));
  return findings;
}

/** Every run was asked for once, by a client or by its parent. */
function checkOrigins(audits: Audits, clients: readonly Told[], about: About): void {
  const unusedKeys = new Set<string | undefined>(clients.map(({ key }) => key));
  for (const [id, { key, parentId, childIds }] of audits) {
    const wanted = parentId ? audits.get(parentId)?.childIds.includes(id) : unusedKeys.delete(key);
    if (!wanted) about(id)("doubled", "nobody asked for this run");
    for (const childId of childIds)
      if (!audits.has(childId)) about(id)("lost", `child ${childId} is missing`);
  }
}

function checkClient(
  told: Told,
  audit: Audit | undefined,
  applied: ReadonlySet<string>,
  report: Report,
): void {
  const { key, dispatches, signals, watched, end, error } = told;
  if (error) report("wrong", `${key}: ${error}`);
  else if (!end) report("stuck", `${key}: its client heard of no end`);
  if (new Set(dispatches.map(({ id }) => id)).size > 1) report("doubled", `${key} named several runs`);
  if (dispatches.filter(({ created }) => created).length > 1) report("doubled", `${key} was created twice`);
  const fresh = signals.filter(({ duplicate }) => !duplicate).map(({ id }) => id);
  if (new Set(fresh).size < fresh.length) report("doubled", "a signal was taken as new twice");
  if (!dispatches[0] && !end) return;

  if (!audit) return report("lost", `${key} was acknowledged, and is not stored`);
  if (end && end !== audit.end) report("lost", `its client saw ${end}, but ${audit.end} is stored`);
  for (const { id } of signals)
    if (!audit.signalIds.includes(id)) report("lost", `signal ${id} is not stored`);
  for (const stamp of stampsIn(told.stateJson ?? "")) {
    if (!applied.has(stamp)) report("lost", `its client saw the output ${stamp}, which is not stored`);
  }
  if (
    end &&
    watched &&
    (watched.length < audit.endSequence || watched.some((seen, index) => seen !== index + 1))
  ) {
    report("wrong", `a watch showed the events ${watched.join()} of ${audit.sequence}`);
  }
}

function checkWorkers(log: WorkerLog, audits: Audits, applied: ReadonlySet<string>, about: About): void {
  const unexplained = new Set(applied);
  const doneTasks = new Set<string>();
  const unclaimedLeases = new Map(Array.from(audits, ([id, { leases }]) => [id, [...leases]]));
  for (const { stamp, runId, taskId, item, attempt } of log.handed) {
    const leases = unclaimedLeases.get(runId) ?? [];
    const index = leases.indexOf(leaseName(workerOf(stamp), item, attempt));
    if (index === -1) about(runId)("lost", `${stamp} ran without a stored lease of its own`);
    else leases.splice(index, 1);
    if (!audits.get(runId)?.stamps.includes(stamp)) continue;
    if (doneTasks.has(taskId)) about(runId)("doubled", `task ${taskId} has two results`);
    doneTasks.add(taskId);
    unexplained.delete(stamp);
  }
  for (const stamp of unexplained)
    about(stamp)("wrong", "no worker made this output for the run that has it");
  const late = new Set([...audits.values()].flatMap(({ lateStamps }) => lateStamps));
  for (const stamp of log.accepted)
    if (!applied.has(stamp) && !late.has(stamp)) about(stamp)("lost", "accepted, and not stored");
}
