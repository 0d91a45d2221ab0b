import { Artifacts } from "../artifacts.js";
import { draftChild, encodeMode, encodeRetry, type RetryPolicy } from "../builder/draft.js";
import { checkCost, checkKeys, checkText, ifSet } from "../checks.js";
import { checkInput } from "../client/dispatcher.js";
import { toDuration } from "../duration.js";
import { invalid } from "../errors.js";
import type { AskOptions, HandlerStepOptions, HandlerWaitOptions, StepContext } from "../handler-steps.js";
import type { Task } from "../handler.js";
import { parseJson, stringifyJson } from "../json.js";
import * as pb from "../proto.js";
import type { Eventually } from "../schema.js";
import { toUndo, type Undo } from "../undo.js";
import { Attempt } from "./attempt.js";
import { digestOf, escaped, keyOfTry } from "./steps/keys.js";
import { type Ended, Steps, type StepsHost, type WaitInit, type Work } from "./steps/steps.js";

const GATE_KINDS = new Map([
  ["decision", pb.GateKind.DECISION],
  ["approval", pb.GateKind.APPROVAL],
  ["input", pb.GateKind.INPUT],
]);

function timeoutOf({ timeoutMs }: HandlerWaitOptions): WaitInit["timeout"] {
  return ifSet(timeoutMs, (ms) => toDuration("timeoutMs", ms));
}

function sleepFor(ms: number, kind: "sleep" | "backoff" = "sleep"): WaitInit {
  return { kind: { case: kind, value: { duration: toDuration("a sleep", ms) } } };
}

/** The pause doubles with each try, and is shortened at random by up to half, as between a task's attempts. */
function pauseAfter(
  attempt: number,
  { initialBackoffMs = 1000, maxBackoffMs = Math.max(60_000, initialBackoffMs) }: RetryPolicy,
): number {
  return Math.min(maxBackoffMs, initialBackoffMs * 2 ** Math.min(attempt - 1, 40)) * (1 - Math.random() / 2);
}

/** What a handler may see of an attempt. Its functions come from getters, so that they survive being destructured. */
export class TaskContext implements Task {
  readonly id: string;
  readonly runId: string;
  readonly stepName: string;
  readonly attempt: number;
  readonly item: unknown;
  readonly itemIndex: number;
  readonly undo: Undo | undefined;
  readonly traceparent: string | undefined;
  readonly #attempt: Attempt;
  readonly #host: StepsHost;

  constructor(attempt: Attempt, host: StepsHost) {
    const { leased } = attempt;
    this.#attempt = attempt;
    this.#host = host;
    this.id = leased.taskId;
    this.runId = leased.runId;
    this.stepName = leased.step;
    this.attempt = leased.attempt;
    this.item = leased.itemJson ? parseJson(leased.itemJson) : undefined;
    this.itemIndex = leased.itemIndex;
    this.undo = leased.undo && toUndo(leased.undo, this.item);
    this.traceparent = leased.traceparent || undefined;
  }

  get signal(): AbortSignal {
    return this.#attempt.abortController.signal;
  }

  get reportCost(): Task["reportCost"] {
    return (costUnits) => {
      const attempt = this.#attempt;
      checkCost("a reported cost", costUnits);
      if (attempt.steps?.takeCost(costUnits)) return;
      attempt.addCost(costUnits);
      this.#host.cost(attempt);
    };
  }

  get step(): Task["step"] {
    return (name, run, options = {}) => this.#step(name, run, options) as Promise<never>;
  }

  get sleep(): Task["sleep"] {
    return async (ms, options = {}) => {
      checkKeys("a sleep", options, ["name"]);
      const wait = sleepFor(ms);
      await this.#wait("sleep", options.name, () => wait);
    };
  }

  get waitForSignal(): Task["waitForSignal"] {
    return async (name, options = {}) => {
      checkKeys("a wait for a signal", options, ["timeoutMs"]);
      return this.#wait("signal", name ?? "", () => ({
        kind: { case: "signal", value: name },
        timeout: timeoutOf(options),
      }));
    };
  }

  get ask(): Task["ask"] {
    return async (name: string, options: AskOptions = {}) => {
      checkKeys("a gate", options, ["prompt", "kind", "timeoutMs"]);
      const prompt = checkText("a gate's prompt", options.prompt) ?? "";
      const kind = GATE_KINDS.get(options.kind ?? "decision");
      if (!kind)
        throw invalid(`a gate's kind must be "decision", "approval" or "input", not "${options.kind}"`);
      // A replay that asks something else must not get the answer to this.
      const asked = `:${digestOf(`${kind}:${prompt}`)}`;
      return this.#wait(
        "ask",
        name ?? "",
        () => ({ kind: { case: "ask", value: { name, kind, prompt } }, timeout: timeoutOf(options) }),
        asked,
      );
    };
  }

  get runWorkflow(): Task["runWorkflow"] {
    return async (workflow, input, options = {}) => {
      checkKeys("a nested workflow", options, ["name", "timeoutMs"]);
      const { target } = draftChild(workflow);
      return this.#wait("run", options.name ?? target?.value?.name, async () => {
        const inputJson = stringifyJson(await checkInput(workflow, input), "input");
        return { kind: { case: "runWorkflow", value: { target, inputJson } }, timeout: timeoutOf(options) };
      });
    };
  }

  get waitForWorkflows(): Task["waitForWorkflows"] {
    return async (ids, options = {}) => {
      checkKeys("a wait for runs", options, ["name", "byKey", "mode", "quorum", "timeoutMs"]);
      if (!Array.isArray(ids)) throw invalid("waitForWorkflows takes a list of run ids");
      const value = {
        runIds: ids.map((id: string) => checkText("a run's id", id)),
        byKey: options.byKey,
        ...encodeMode(options),
      };
      return this.#wait("runs", options.name, () => ({
        kind: { case: "workflows", value },
        timeout: timeoutOf(options),
      }));
    };
  }

  get stream(): Task["stream"] {
    return { write: (chunk) => this.#steps.write(chunk) };
  }

  get budget(): Task["budget"] {
    const steps = this.#steps;
    return {
      get costUnitsLeft(): number {
        return steps.costUnitsLeft;
      },
    };
  }

  get artifacts(): Artifacts {
    return new Artifacts(this.#host.connection, { case: "token", value: this.#attempt.leased.token });
  }

  /** Made on demand, so that a handler without steps pays nothing for them. */
  get #steps(): Steps {
    return (this.#attempt.steps ??= new Steps(this.#attempt, this.#host));
  }

  /** Each try is stored as a step of its own, and each pause as a sleep. So a crash forgets neither. */
  async #step(
    name: string,
    run: (step: StepContext) => unknown,
    options: HandlerStepOptions,
  ): Promise<unknown> {
    if (typeof run !== "function") throw invalid("a step takes a name, a function and then its options");
    checkKeys("a step", options, ["costUnits", "limitGroup", "limitGroupValue", "retry"]);
    const { costUnits = 0, limitGroup = "", limitGroupValue = "", retry } = options;
    checkCost("a step's costUnits", costUnits);
    const start = {
      costUnits,
      limitGroup: checkText("limitGroup", limitGroup),
      limitGroupValue: checkText("limitGroupValue", limitGroupValue),
    };
    if (limitGroupValue && !limitGroup) throw invalid("limitGroupValue needs a limitGroup");
    const maxAttempts = retry ? (encodeRetry(retry).maxAttempts ?? 3) : 1;
    const steps = this.#steps;
    const key = steps.nextKey(
      escaped("a step's name", name),
      costUnits > 0 || limitGroup !== "" || maxAttempts > 1,
    );
    const tried: string[] = [];
    for (let attempt = 1; ; attempt++) {
      const tryKey = keyOfTry(key, attempt);
      tried.push(tryKey);
      const ended = await steps.run(tryKey, key, start, (inside) =>
        run(new Context(this, key, attempt, inside)),
      );
      const { outcome } = ended.stored;
      if (!retry || outcome.case !== "error" || outcome.value.permanent || attempt >= maxAttempts)
        return this.#resultOf(ended, tried);
      tried.push(`${tryKey}~pause`);
      await steps.wait(`${tryKey}~pause`, () => sleepFor(pauseAfter(attempt, retry), "backoff"));
    }
  }

  async #wait<Result>(
    kind: string,
    name: string | undefined,
    wait: () => Eventually<WaitInit>,
    suffix = "",
  ): Promise<Result> {
    const key = this.#steps.nextKey(
      `${kind}:${name === undefined ? "" : escaped("a wait's name", name)}${suffix}`,
      true,
    );
    return this.#resultOf(await this.#steps.wait(key, wait), [key]) as Result;
  }

  /** Parsed even just after it was made, so that the first attempt sees what a replay will. */
  #resultOf({ stored, cause }: Ended, keys: string[]): unknown {
    if (stored.outcome.case !== "outputJson") throw this.#steps.failures.errorOf(stored, keys, cause);
    return stored.outcome.value ? parseJson(stored.outcome.value) : undefined;
  }
}

class Context implements StepContext {
  readonly #task: Task;
  readonly #key: string;
  readonly #inside: Parameters<Work>[0];

  constructor(
    task: Task,
    key: string,
    readonly attempt: number,
    inside: Parameters<Work>[0],
  ) {
    this.#inside = inside;
    this.#task = task;
    this.#key = key;
  }

  get id(): string {
    return `${this.#task.id}-${digestOf(this.#key)}`;
  }

  get signal(): AbortSignal {
    return this.#task.signal;
  }

  get stream(): Task["stream"] {
    return { write: (chunk) => this.#inside(() => this.#task.stream.write(chunk)) };
  }

  get reportCost(): Task["reportCost"] {
    return (costUnits) => this.#inside(() => this.#task.reportCost(costUnits));
  }
}
