// A release waits for three teams' builds before any of them exists. All that the teams share with it
// is the form of their idempotency keys.
import { randomUUID } from "node:crypto";
import { handler, Weir, workflow } from "@weir/sdk";

const TEAMS = ["api", "web", "billing"];

function buildKey(team: string, commit: string): string {
  return `build:${team}:${commit}`;
}

const compile = handler("compile", (state: { team: string }) => ({ image: `${state.team}.img` }));
const build = workflow<{ team: string }>("build").step(compile);

const deploy = handler(
  "deploy",
  (state: { buildKeys: string[]; builds: Record<string, { image: string }> }) => ({
    deployed: state.buildKeys.map((key) => state.builds[key]?.image),
  }),
);

const release = workflow<{ buildKeys: string[] }>("release")
  .waitForWorkflows<{ image: string }, "builds">(
    { stateKey: "buildKeys" },
    // Nothing else would end a wait for a build that nobody dispatches.
    { byKey: true, resultKey: "builds", timeoutMs: 3_600_000 },
  )
  .step(deploy);

async function main(): Promise<void> {
  const weir = new Weir();
  weir.worker({ workflows: [release, build] });
  const commit = randomUUID();

  const run = await weir.dispatch(release, { buildKeys: TEAMS.map((team) => buildKey(team, commit)) });
  for await (const { wait } of run.watch()) {
    if (!wait) continue;
    console.log(`the release waits for ${wait.totalCount} builds, and has ${wait.matchedCount}`);
    break;
  }

  // Each team does this from its own pipeline, whenever it is ready.
  for (const team of TEAMS.toReversed()) {
    const { image } = await weir.execute(build, { team }, { idempotencyKey: buildKey(team, commit) });
    console.log(`built ${image}`);
  }
  console.log(`deployed ${(await run.result()).deployed.join(", ")}`);

  await weir.close();
}

void main();
