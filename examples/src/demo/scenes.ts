import { type RunInfo, RunFailedError, type Weir } from "@weir/sdk";
import { count, say } from "./terminal.js";
import { type Finding, runaway, survey } from "./workflows.js";

/** Shows a planner with its agents, a repeated dispatch, and a budget at work. */
export async function play(
  weir: Weir,
  folder: string,
  fileCount: number,
  stopping: AbortSignal,
): Promise<void> {
  const planner = survey(fileCount);
  const options = { idempotencyKey: "survey:first" };
  weir.worker({
    workflows: [planner, runaway],
    concurrency: 8,
    onError: (error) => (stopping.aborted ? undefined : say(`   worker: ${error.message}`)),
  });

  say();
  say("1. A planner starts an agent for each file, waits for a quorum, then for approval");
  const run = await weir.dispatch(planner, { folder }, options);
  say(`   run ${run.id}`);
  let shown = "";
  for await (const update of run.watch()) {
    const line = describe(update);
    if (line !== shown) say(`   ${(shown = line)}`);
    if (update.status === "waiting_for_signal") {
      say('   > sending the signal "approved"');
      await run.signal("approved", { approvedBy: "the demo" }, { signalId: "approval" });
    }
  }

  const { report, agentIds } = await run.result();
  say();
  say(
    `   Report on ${report.findings.length} of ${count(fileCount, "file")}, approved by ${report.approvedBy}`,
  );
  report.findings.forEach(sayFinding);
  const reported = new Set(report.findings.map(({ file }) => file));
  const all = await Promise.all(agentIds.map((id) => weir.run<Finding>(id).result()));
  const late = all.filter(({ file }) => !reported.has(file));
  if (late.length > 0) say("   These agents carried on after the quorum was met");
  late.forEach(sayFinding);

  say();
  say("2. The same dispatch again, with the same idempotency key");
  const again = await weir.dispatch(planner, { folder }, options);
  say(`   run ${again.id}`);
  say(`   same run: ${again.id === run.id}, created: ${again.created}`);

  say();
  say("3. A planner that never stops planning");
  await showRunaway(weir, folder);
}

async function showRunaway(weir: Weir, folder: string): Promise<void> {
  const run = await weir.dispatch(runaway, { folder });
  let spent = 0;
  for await (const { step, kind } of run.events()) {
    if (kind.case !== "taskCompleted") continue;
    spent += Number(kind.value.costUnits);
    say(`   ${step.padEnd(12)} spent ${spent}`);
  }
  try {
    await run.result();
  } catch (error) {
    if (!(error instanceof RunFailedError) || !error.failure.budget) throw error;
    const { limitName, limit, needed } = error.failure.budget;
    say(
      `   Stopped before "${error.failure.step}" ran again: ${limitName} is ${limit}, and it needed ${needed}`,
    );
    return;
  }
  throw new Error("the runaway planner completed, which its budget should have prevented");
}

function describe({ status, currentStep, wait, budget: { limits, usage } }: RunInfo<object>): string {
  const spent = `cost ${usage.costUnits}/${limits.maxCostUnits}`;
  const agents = `agents ${usage.startedWorkflows}/${limits.maxStartedWorkflows}`;
  const quorum = wait?.type === "workflow" ? `, ${wait.matchedCount} done of the ${wait.quorum} needed` : "";
  return `${status.padEnd(22)} ${currentStep.padEnd(13)} ${spent}, ${agents}${quorum}`;
}

function sayFinding({ file, words, keywords }: Finding): void {
  say(`   ${count(words, "word").padStart(13)}  ${file}  (${keywords.join(", ")})`);
}
