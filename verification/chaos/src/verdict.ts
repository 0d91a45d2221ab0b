import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { KINDS } from "./check/audit.js";
import { check, type Finding } from "./check/check.js";
import { recoveries } from "./check/recovery.js";
import { checkSharedLimits } from "./check/shared-limits.js";
import { countLeftovers, readStored } from "./check/stored.js";
import type { Told } from "./client.js";
import { RECOVERY_TARGET_MS, type Scene } from "./faults.js";
import { DATABASE, type System } from "./system.js";
import { until } from "./until.js";
import { type Deed, readWorkerLogs } from "./worker-log.js";

const SETTLE_WITHIN_MS = 60_000;
const SHOWN_PER_KIND = 5;

/** No fault excuses a crash, or a line that a replica logs as an error. */
function mishaps(system: System): Finding[] {
  const crashed = system.processes.filter(({ crashes }) => crashes > 0);
  const errors = system.replicaLogs.flatMap(
    (path) => readFileSync(path, "utf8").match(/^\{"level":[56]0.*/gm) ?? [],
  );
  return [
    ...crashed.map(({ name }) => ({ kind: "wrong", subject: name, what: "it ended by itself" }) as const),
    ...errors.map((what) => ({ kind: "wrong", subject: "a replica's log", what }) as const),
  ];
}

/** Lets the system come to rest, checks it, prints the figures, and says whether it passed. */
export async function judge(
  { system, deathsMs }: Omit<Scene, "dice">,
  told: readonly Told[],
  folder: string,
): Promise<boolean> {
  const db = system.mongo.db(DATABASE);
  const atRest = await until(async () => (await countLeftovers(db)) === 0, SETTLE_WITHIN_MS, 1000);
  const stored = await readStored(db);
  const shared = checkSharedLimits([...stored.values()]);
  const workers = readWorkerLogs(system.workerLogs);
  const findings = [...check(stored.values(), told, workers), ...shared.findings, ...mishaps(system)];
  if (!atRest)
    findings.push({ kind: "stuck", subject: "the database", what: "runs are still due or queued" });
  if (workers.accepted.length === 0)
    findings.push({ kind: "wrong", subject: "the workers", what: "no result was accepted" });

  console.log(`\nruns: ${told.length} dispatched, ${stored.size} stored with their children`);
  console.log(
    `tasks: ${workers.handed.length} executions, ${new Set(workers.accepted).size} results acknowledged`,
  );
  const count = (kind: Deed["kind"]): number => workers.deeds.filter((deed) => deed.kind === kind).length;
  console.log(
    `deeds: ${count("spent")} paid calls, ${count("charged")} charges, ${count("refunded")} refunds`,
  );
  console.log(shared.summary);
  for (const kind of KINDS) {
    const ofKind = findings.filter((finding) => finding.kind === kind);
    console.log(`${kind}: ${ofKind.length}`);
    for (const { subject, what } of ofKind.slice(0, SHOWN_PER_KIND)) console.log(`  ${subject}: ${what}`);
  }

  const caught = recoveries(stored, deathsMs);
  const late = caught.filter(({ tookMs }) => tookMs > RECOVERY_TARGET_MS);
  const at = (share: number): string => `${caught[Math.ceil(caught.length * share) - 1]?.tookMs ?? "-"} ms`;
  console.log(
    `recovery: ${caught.length} runs at ${deathsMs.length} deaths moved again in ${at(0.5)} (median), ` +
      `${at(0.99)} (p99), ${at(1)} (slowest); ${late.length} took over ${RECOVERY_TARGET_MS} ms`,
  );

  const cases = [...findings, ...late.map(({ runId, tookMs }) => ({ subject: runId, tookMs }))];
  const lines = cases.map((each) => JSON.stringify({ ...each, history: stored.get(each.subject)?.commits }));
  writeFileSync(join(folder, "findings.jsonl"), lines.join("\n"));
  return cases.length === 0;
}
