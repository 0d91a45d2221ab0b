// A planner starts one agent for each source, under one budget for the whole tree. Three answers are
// enough, and the other agents are cancelled. The lead lets the approval lapse, so it goes to the director.
import { setTimeout as sleep } from "node:timers/promises";
import { handler, RunFailedError, Weir, workflow } from "@weir/sdk";

/** Stand-ins for real sources, with the time that each takes to answer. */
const LATENCY_MS = { archive: 600_000, journals: 10, news: 20, patents: 30, post: 600_000 };
type Source = keyof typeof LATENCY_MS;

const plan = handler({ name: "plan", costUnits: 5 }, (state: { question: string }) => ({
  searches: Object.keys(LATENCY_MS).map((source) => ({ source: source as Source, question: state.question })),
}));

const search = handler(
  { name: "search", costUnits: 10 },
  async (state: { source: Source; question: string }, task) => {
    await sleep(LATENCY_MS[state.source], undefined, { signal: task.signal });
    return { note: `${state.source} on ${state.question}` };
  },
);

const summarize = handler(
  { name: "summarize", costUnits: 5 },
  (state: { findings: Record<string, { note: string }> }) => ({
    report: Object.values(state.findings)
      .map(({ note }) => note)
      .sort()
      .join("; "),
  }),
);

const escalate = handler("escalate", () => console.log("the lead did not answer: asking the director"));
const publish = handler("publish", (state: { report: string }) => ({ published: state.report }));

// A worker hears of a cancellation at its next heartbeat, which a short lease brings forward.
const agent = workflow<{ source: Source; question: string }>("research_agent").step(search, {
  leaseMs: 6000,
});

const research = workflow<{ question: string }>("research")
  .budget({ maxTreeCostUnits: 100, maxTreeRuns: 10 })
  .step(plan)
  .startAgents("searches", agent, { group: "agents" })
  .waitForAgentGroup("agents", { quorum: 3, cancelRemaining: true, resultKey: "findings" })
  .step(summarize)
  .waitForApproval("lead", { prompt: "Publish the report?", timeoutMs: 500, onTimeout: "escalate" })
  .branch([{ when: "state.lead.approved", nextStep: "publish" }])
  .step(escalate)
  .waitForApproval("director", { prompt: "The lead is away. Publish the report?" })
  .step(publish);

async function main(): Promise<void> {
  const weir = new Weir();
  weir.worker({ workflows: [research] });

  const run = await weir.dispatch(research, { question: "fish ladders" });
  for await (const { currentStep, wait } of run.watch()) {
    if (currentStep !== "director" || wait?.type !== "gate") continue;
    await run.approve({ by: "director" }, { step: "director" });
    break;
  }
  console.log(`published: ${(await run.result()).published}`);
  const { tree } = (await run.status()).budget.usage;
  console.log(`the tree has ${tree?.runs} runs, and spent ${tree?.costUnits} of 100 units`);

  // The same plan does not fit a smaller tree, and none of its agents is started.
  await weir
    .execute(research, { question: "fish ladders" }, { budget: { maxTreeRuns: 3 } })
    .catch((error: unknown) => {
      if (!(error instanceof RunFailedError)) throw error;
      console.log(`with room for 3 runs: stopped by ${error.failure.budget?.limitName}`);
    });

  await weir.close();
}

void main();
