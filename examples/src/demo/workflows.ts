import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { type Definition, handler, workflow } from "@weir/sdk";
import { type Summary, summarize } from "./summarize.js";
import { findTextFiles } from "./text-files.js";

interface Assignment {
  folder: string;
  file: string;
}

export interface Finding extends Summary {
  file: string;
}

export interface Report {
  approvedBy: string;
  findings: Finding[];
}

interface Gathered {
  findings: Record<string, Finding>;
  approvedBy: string;
}

const PLAN_COST_UNITS = 5;

const plan = handler({ name: "plan", costUnits: PLAN_COST_UNITS }, async ({ folder }: { folder: string }) => {
  const { files } = await findTextFiles(folder);
  return { assignments: files.map((file) => ({ folder, file })) };
});

const read = handler("read", async ({ folder, file }: Assignment, { signal }) =>
  summarize(await readFile(join(folder, file), { encoding: "utf8", signal })),
);

const writeReport = handler("write_report", ({ findings, approvedBy }: Gathered): { report: Report } => ({
  report: {
    approvedBy,
    findings: Object.values(findings)
      .map(({ file, words, keywords }) => ({ file, words, keywords }))
      .sort((a, b) => b.words - a.words),
  },
}));

const reconsider = handler("reconsider", () => ({ _next_step: "plan" }));

const agent = workflow<Assignment>("read_file").budget({ maxCostUnits: 1 }).step(read);

/** One agent for each file. The report does not wait for the slowest third. */
export function survey(
  fileCount: number,
): Definition<{ folder: string }, { agentIds: string[]; report: Report }> {
  return workflow<{ folder: string }>("survey")
    .version("survey.v1")
    .budget({ maxTransitions: 10, maxCostUnits: 10, maxStartedWorkflows: fileCount })
    .step(plan)
    .startAgents("assignments", agent, { name: "start_agents", group: "readers", resultKey: "agentIds" })
    .waitForAgentGroup("readers", {
      name: "gather",
      quorum: Math.ceil((fileCount * 2) / 3),
      resultKey: "findings",
    })
    .waitForSignal<{ approvedBy: string }>("approved", { name: "approval" })
    .step(writeReport);
}

/** A planner that is never satisfied. Nothing but its budget ends it. */
export const runaway = workflow<{ folder: string }>("runaway")
  .budget({ maxCostUnits: 4 * PLAN_COST_UNITS })
  .step(plan)
  .step(reconsider, { nextSteps: ["plan"] });
