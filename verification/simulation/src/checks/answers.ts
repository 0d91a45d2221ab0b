import { Code } from "@connectrpc/connect";
import * as pb from "@weir/sdk/proto";
import { eventView } from "@weir/service/dist/api/views/event-view.js";
import { runView } from "@weir/service/dist/api/views/run-view.js";
import { limitsOf } from "@weir/service/dist/engine/model/budget.js";
import { liveLease } from "@weir/service/dist/engine/model/progress/work.js";
import { isFinal, type Run, statusOf, stepOf } from "@weir/service/dist/engine/model/run.js";
import { keyAddress } from "@weir/service/dist/engine/support/ids.js";
import { parseToken, type Token } from "@weir/service/dist/runtime/matching/tokens.js";
import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { waitViewOf } from "../../../../service/dist/engine/handlers/wait-view.js";
import type { Auditor, Listener, Name, Request, Response } from "../world/gateway.js";
import type { World } from "../world/world.js";
import { Effects } from "./effects.js";
import { PROMPT_MS } from "./progress.js";
import type { Truth } from "./truth.js";

interface Check<N extends Name> {
  answered(response: Response<N>): void;
  /** Says whether FAILED_PRECONDITION is a true answer. */
  mayRefuse?(message: string): boolean;
}

type Checks = { [N in Name]: (request: Request<N>, began: number) => Check<N> };

function isClosed(run: Run): boolean {
  return isFinal(run) || run.undo.ending !== undefined;
}

function tokenOf(text: string): Token {
  return parseToken(text) ?? assert.fail(`the token ${text} is malformed`);
}

/**
 * Holds every answer against the ledger as it is given. An answer must have been true of what is durable at
 * some moment during its call, which rules out both a stale one and one that runs ahead of its commit.
 */
export class Answers implements Auditor {
  readonly effects: Effects;
  /** The id of the answer that was taken for each visit of a gate. One that names no visit is for the first. */
  private readonly answeredVisits = new Map<string, string>();

  constructor(
    private readonly world: World,
    private readonly truth: Truth,
    private readonly namespace: string,
  ) {
    this.effects = new Effects(truth, namespace);
  }

  begin<N extends Name>(name: N, request: Request<N>): Listener<N> {
    const check = this.checks[name](request, this.truth.moment);
    this.world.count("calls");
    return {
      answered: check.answered,
      refused: (code, message): void => {
        const namesDeleted = (message.match(/[0-9a-f]{40}/g) ?? []).some(
          (id) => this.truth.accounts.get(id)?.deleted,
        );
        if (namesDeleted && (code === Code.NotFound || code === Code.InvalidArgument)) return;
        const fair =
          code === Code.Unavailable
            ? !this.world.calm
            : code === Code.FailedPrecondition && check.mayRefuse?.(message);
        assert(fair, `${name} was refused without cause: ${Code[code]}: ${message}`);
      },
    };
  }

  private readonly checks: Checks = {
    registerWorkflow: () => ({
      answered: ({ definitionHash }): void => {
        assert(
          this.truth.tables.definitions.has(`${this.namespace}:${definitionHash}`),
          "a registration is not durable",
        );
      },
    }),
    dispatch: ({ labels, signal }, began) => {
      const settleSignal = signal && this.effects.attempt(signal.signalId);
      const settle = this.effects.attempt(labels.order ?? "");
      return {
        answered: ({ run, created, mismatch, duplicateSignal }): void => {
          assert(!mismatch && run?.labels.order === labels.order, "a dispatch returned another order's run");
          this.shown(run, began);
          settle(created);
          settleSignal?.(!duplicateSignal);
        },
        mayRefuse: (message) =>
          settle(false) && (signal ? /max_|no more signals/ : /max_state_bytes/).test(message),
      };
    },
    signal: (request, began) => {
      const { id } = JSON.parse(request.payload.value as string) as { id: string };
      const settle = this.effects.attempt(id);
      return {
        answered: ({ run, duplicate }): void => {
          const { entries } = this.truth.account(this.shown(run, began).id);
          const stored = entries.some(
            ({ event }) => event.type === "signalReceived" && event.data === request.payload.value,
          );
          assert(stored, `${id} was acknowledged, but is not durable`);
          settle(!duplicate);
        },
        mayRefuse: (message) =>
          settle(false) &&
          this.was(request, began, (run) => isClosed(run) || (!run.end && message.includes("max_"))),
      };
    },
    getRun: (_request, began) => ({ answered: ({ run }) => this.shown(run, began) }),
    listRuns: (_request, began) => ({
      answered: ({ runs }): void => {
        for (const run of runs) this.shown(run, began, false);
      },
    }),
    watchRun: (request, began) => {
      const { entries } = this.truth.account(this.idOf(request));
      let seen = Number(request.afterSequence);
      return {
        answered: ({ events, run }): void => {
          for (const event of events) {
            const entry = entries[seen++];
            assert(
              entry && isDeepStrictEqual(event, eventView(entry)),
              "a watcher saw other than the next durable event",
            );
          }
          if (run)
            assert.equal(this.shown(run, began, !!run.endTime).sequence, seen, "a watcher missed events");
        },
      };
    },
    cancelRun: (request, began) => ({
      answered: ({ run }): void => {
        const shown = this.shown(run, began);
        // A run that is being undone for a failure ends as failed, perhaps in the commit that takes the cancel.
        assert(
          (isClosed(shown) || shown.undo.stoppedAt !== undefined) &&
            (request.cascade || statusOf(shown) !== pb.RunStatus.COMPLETED),
          "a cancel did nothing",
        );
        if (request.cascade) this.truth.spans.cascaded.add(shown.id);
      },
      mayRefuse: () => this.truth.hasCompleted(this.idOf(request)),
    }),
    retryRun: (request, began) => {
      const settle = this.effects.attempt(`retry ${this.idOf(request)}`);
      return {
        answered: ({ run }) => settle(!!this.shown(run, began)),
        mayRefuse: () =>
          settle(false) &&
          this.was(
            request,
            began,
            (run) => statusOf(run) !== pb.RunStatus.FAILED || run.undo.stoppedAt !== undefined,
            true,
          ),
      };
    },
    setBudget: (request, began) => ({
      answered: ({ run }): void => {
        const wanted = limitsOf(request.budget);
        const { entries } = this.truth.account(this.shown(run, began).id);
        const set = entries.some(
          ({ event }) => "limits" in event && isDeepStrictEqual(event.limits, { ...event.limits, ...wanted }),
        );
        assert(set, "a budget was acknowledged, but never set");
      },
      mayRefuse: () => this.was(request, began, isClosed),
    }),
    answerGate: (request, began) => {
      const settle = this.effects.attempt(request.answerId);
      const isMeant = (run: Run): boolean =>
        request.visitId
          ? request.visitId === waitViewOf(run)?.visitId
          : !!waitViewOf(run)?.visitId &&
            !(stepOf(run).gate ? run.inbox.askedGates.has(run.stepIndex) : run.inbox.handlerAsked);
      const isAway = (run: Run): boolean =>
        isClosed(run) || !!run.end || run.paused || stepOf(run).name !== request.step || !isMeant(run);
      return {
        answered: ({ run, duplicate }): void => {
          const { id } = this.shown(run, began);
          const visit = `${id} ${request.visitId || request.step}`;
          const first = this.answeredVisits.get(visit) ?? request.answerId;
          assert.equal(request.answerId, first, "a second answer to one visit of a gate passed another");
          this.answeredVisits.set(visit, first);
          settle(!duplicate);
        },
        mayRefuse: (message) =>
          settle(false) && (message.includes("max_") || this.was(request, began, isAway, true)),
      };
    },
    pauseRun: (request, began) => ({
      answered: ({ run }) => this.shown(run, began),
      mayRefuse: () => this.was(request, began, (run) => !!run.end, true),
    }),
    resumeRun: (_request, began) => ({ answered: ({ run }) => this.shown(run, began) }),
    setLimit: () => ({ answered: () => undefined }),
    deleteLimit: () => ({ answered: () => undefined }),
    deleteRun: (request) => ({
      answered: (): void => {
        assert(this.truth.account(this.idOf(request)).deleted, "a deletion is not durable");
      },
      mayRefuse: (message) => message.includes("cannot be deleted yet"),
    }),
    batch: ({ calls }) => {
      const listeners = calls.map(({ call }) => call.case && this.begin(call.case, call.value));
      return {
        answered({ answers }): void {
          for (const { index, answer } of answers) {
            const listener = listeners[index] ?? assert.fail("a call of a batch was answered twice");
            listeners[index] = undefined;
            if (answer.case === "error") listener.refused(answer.value.code, answer.value.message);
            else listener.answered(answer.value ?? assert.fail("an answer is empty"));
          }
        },
      };
    },
    work: ({ hello }) => ({
      answered: ({ tasks, staleTokens }): void => {
        this.handedOut(tasks, hello && { workerId: hello.workerId, maxTasks: Infinity });
        for (const { runId, item, sequence } of staleTokens.map(tokenOf)) {
          const { run, deleted } = this.truth.account(runId);
          assert(
            deleted ?? !liveLease(run.progress.work, item, sequence),
            "a stream called a live lease stale",
          );
        }
      },
    }),
    pollTasks: (request) => ({
      answered: ({ tasks }): void => {
        this.handedOut(tasks, request);
      },
    }),
    reportTasks: ({ results, next }) => ({
      answered: ({ staleTokens, tasks }): void => {
        for (const result of results) this.reported(result, staleTokens.includes(result.token));
        this.handedOut(tasks, next);
      },
    }),
    // Reality, the rules of steps and the readers judge what comes of these.
    callStep: () => ({ answered: () => undefined }),
    listSteps: () => ({ answered: () => undefined }),
    readStream: () => ({ answered: () => undefined }),
    heartbeat: ({ tokens }, began) => ({
      answered: ({ staleTokens }): void => {
        for (const text of tokens) {
          const { runId, item, sequence } = tokenOf(text);
          const stale = staleTokens.includes(text);
          const states = this.truth.statesSince(runId, began);
          assert(
            (stale && this.truth.account(runId).deleted) ||
              states.some(({ progress: { work } }) => !liveLease(work, item, sequence) === stale),
            `a heartbeat for ${text} got a false answer`,
          );
        }
      },
    }),
  };

  private idOf({ run }: Pick<pb.RetryRunRequest, "run">): string {
    if (run.case === "runId") return run.value;
    return this.truth.tables.runs.get(keyAddress(this.namespace, run.value ?? ""))?.header.runId ?? "";
  }

  /** With `orRetried`, it is enough that the run was retried: it may have failed again within that commit. */
  private was(
    request: Pick<pb.RetryRunRequest, "run">,
    began: number,
    test: (run: Run) => boolean,
    orRetried = false,
  ): boolean {
    const states = this.truth.statesSince(this.idOf(request), began);
    return states.some((run) => test(run) || (orRetried && run.newsSequence !== states[0]?.newsSequence));
  }

  private shown(view: pb.Run | undefined, began: number, whole = true): Run {
    assert(view, "an answer has no run");
    // It is read from another run, at another moment.
    if (view.budget?.usage) view.budget.usage.tree = undefined;
    const run = this.truth
      .statesSince(view.id, began)
      .find(
        (state) => state.sequence === Number(view.sequence) && isDeepStrictEqual(view, runView(state, whole)),
      );
    assert(
      run,
      `run ${view.id} was shown at event ${String(view.sequence)}, as it never durably was during the call`,
    );
    assert.equal(run.origin.namespace, this.namespace, "another namespace's run was shown");
    const { run: latest, entries } = this.truth.account(view.id);
    if (this.world.calm && latest.end && !run.end) {
      const endedAtMs = entries[latest.newsSequence - 1]?.durableAtMs ?? 0;
      assert(this.world.nowMs - endedAtMs < PROMPT_MS, `a held call slept through the end of run ${view.id}`);
    }
    return run;
  }

  private handedOut(
    tasks: readonly pb.LeasedTask[],
    poll: Pick<pb.PollTasksRequest, "workerId" | "maxTasks"> | undefined,
  ): void {
    assert(tasks.length <= (poll?.maxTasks ?? 0), "a worker got more tasks than it asked for");
    for (const { token, attempt } of tasks) {
      const { runId, sequence } = tokenOf(token);
      const { run, rules } = this.truth.account(runId);
      assert.equal(run.origin.namespace, this.namespace, "another namespace's task was handed out");
      const lease = rules.leases.get(sequence);
      assert(
        lease && lease.event.worker === poll?.workerId && lease.event.attempt === attempt,
        `the lease ${token} is not durably this worker's`,
      );
      assert(!lease.handedOut, `the lease ${token} was handed out twice`);
      lease.handedOut = true;
    }
  }

  private reported({ token, outcome: sent, stillRunning }: pb.TaskResult, stale: boolean): void {
    if (stillRunning) return;
    const { runId, sequence } = tokenOf(token);
    if (stale && this.truth.account(runId).deleted) return;
    const outcome = this.truth.account(runId).rules.leases.get(sequence)?.outcome;
    assert(
      outcome && (outcome === "lost") === stale,
      `the result for ${token} was wrongly called ${stale ? "stale" : "applied"}`,
    );
    if (outcome === "lost") {
      this.world.count("stale results");
      return;
    }
    const own =
      outcome.type === "taskCompleted"
        ? sent.case === "outputJson" && (outcome.flaw !== undefined || outcome.output.includes(token))
        : outcome.type === "taskFailed"
          ? outcome.message === token
          : sent.case === "releaseAfter" ||
            sent.case === "suspend" ||
            (sent.case === "error" && sent.value.uncaughtKeys.length > 0);
    assert(own, `another result than its worker's was applied for ${token}`);
  }
}
