import { type Definition, workflow } from "@weir/sdk";

interface Input {
  words: string[];
  topics: { id: string }[];
  other: string;
  request: object;
}

const child = workflow("child").step("research");

const names = workflow<{ items: string[] }>("names")
  .step("once")
  .step("twice")
  .step("twice")
  .step("taken")
  .step("other", { name: "taken" })
  .step("_private")
  .step("42")
  .step("٤٢")
  .forEach("items", "each")
  .parallel(["alone"])
  .waitForSignal("go")
  .delay(0);

const everything = workflow<Input>("everything ✓")
  .version("v1")
  .queue("main")
  .priority(-3)
  .timeout(3_600_000)
  .compensateOnFailure()
  .budget({
    maxTransitions: 100,
    maxForEachItems: 0,
    maxStateBytes: 65536,
    maxCostUnits: Number.MAX_SAFE_INTEGER,
    maxStartedWorkflows: 10,
    maxTreeCostUnits: 5000,
    maxTreeRuns: 50,
  })
  .retry({ maxAttempts: 5, initialBackoffMs: 250, maxBackoffMs: 30_000 })
  .step("plan", {
    costUnits: 0,
    queue: "planning",
    retry: { maxAttempts: 1 },
    timeoutMs: 1500,
    leaseMs: 10_000,
    nextSteps: ["measure", "_end"],
    limitGroup: "model",
    limitGroupKey: "customer",
    compensation: { handler: "unplan", queue: "cleanup" },
  })
  .forEach("words", "measure", {
    when: "state.size > 0",
    costUnits: 2,
    resultKey: "sizes",
    quorum: 2,
    maxConcurrency: 4,
    discardOutputs: true,
  })
  .forEach("words", "check", { maxFailures: 1 })
  .startWorkflows("topics", child, {
    resultKey: "ids",
    payloadKey: "topic",
    group: "researchers",
    inheritState: true,
    childKey: { prefix: "topic:", field: "id" },
  })
  .startWorkflows("topics", "greeting")
  .waitForWorkflow({ stateKey: "other" }, { resultKey: "theirs", timeoutMs: 60_000, onTimeout: "_end" })
  .waitForWorkflow({ runId: "nightly" }, { byKey: true })
  .waitForWorkflowGroup("researchers", { mode: "any", resultKey: "findings", cancelRemaining: true })
  .waitForWorkflows({ runIds: ["a", "b"] }, { byKey: true })
  .waitForWorkflows({ stateKey: "ids" }, { mode: "all" })
  .waitForSignal("paid", {
    resultKey: "payment",
    match: { ok: true, amount: 12.5, tags: ["é", null, 3] },
    correlationKey: "order",
    onlyNew: true,
  })
  .waitForSignals(["x", "y", "z"], { quorum: 2, resultKey: "votes" })
  .delay(100, { name: "rest" })
  .parallel(["left", { handler: "right", costUnits: 3 }])
  .repeat("rest", { until: "state.done", maxIterations: 3 })
  .step("poll")
  .repeat("poll", { while: "state.busy", maxIterations: 9 })
  .branch(
    [
      { when: "state.size > 9", nextStep: "review" },
      { when: "state.size < 0", nextStep: "_end" },
    ],
    { defaultStep: "sub" },
  )
  .runWorkflow(child, { name: "sub", inputKey: "request", resultKey: "answer" })
  .waitForDecision("review", { prompt: "Publish?", resultKey: "verdict", onReject: "_end" })
  .waitForApproval("confirm")
  .waitForInput("details");

export const BUILT = {
  greeting: workflow("greeting").waitForSignal("hello", { name: "greeted" }),
  held: workflow("held").step("hold"),
  names,
  everything,
} satisfies Record<string, Definition>;
