import { beforeAll, describe, expect, test } from "@jest/globals";
import {
  type Budget,
  BudgetExceededError,
  PermanentError,
  ReleaseTask,
  type RunHandle,
  StepFailedError,
  type Task,
} from "@weir/sdk";
import { durable, stepOf } from "@weir/sdk/ai";
import { generateText, isStepCount, Output, streamText, tool, ToolLoopAgent } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";
import { HttpError } from "../../examples/src/support/http.js";
import { collect, deferred, serve, stepsOf } from "../sdk/helpers.js";
import { type Service, startService } from "../support/index.js";
import { BY_THE_CALL, modelAt, toolOf, WAYS } from "./agents.js";
import { calling, costOf, counting, provide, textOf, textOfTurns, turnOf, work } from "./scene.js";

let service: Service;
beforeAll(async () => {
  service = await startService();
});

/** Dispatches a run whose one handler does this, and stores what it gives as `answer`. */
function start(act: (task: Task) => PromiseLike<unknown>, budget?: Budget) {
  const { weir, flow } = serve(service.grpcAddress, async (_state, task) => ({ answer: await act(task) }));
  return weir.dispatch(flow, {}, { budget });
}

const answerOf = async (run: RunHandle<object>) => ((await run.result()) as { answer: unknown }).answer;

/** Does it on one attempt and again on the next, and gives both results. */
function replayed(act: (task: Task) => PromiseLike<unknown>) {
  const results: unknown[] = [];
  return async (task: Task) => {
    if (results.push(await act(task)) === 1) throw new ReleaseTask();
    return results;
  };
}

const caught = (acting: PromiseLike<unknown>) =>
  acting.then(undefined, (error: Error) =>
    error instanceof BudgetExceededError
      ? "over budget"
      : error instanceof StepFailedError
        ? `failed: ${error.message}`
        : error.stack,
  );

async function gateOf(run: RunHandle<object>, except?: string) {
  for await (const { wait } of run.watch()) if (wait?.visitId && wait.visitId !== except) return wait;
  throw new Error("the run ended without a gate");
}

const tools = { work: toolOf(({ n }) => n) };

describe.each(Object.entries(WAYS))("%s", (_name, ask) => {
  test("makes each call a step, charges the provider's tokens, and replays without a call", async () => {
    const { model, billed } = await provide(counting(3));
    const ids: string[] = [];
    const noting = { work: toolOf((_input, { toolCallId }) => ids.push(toolCallId)) };
    const run = await start(replayed((task) => ask(task, { model, tools: noting }, { costUnits: 100 })));
    expect(await answerOf(run)).toEqual(["turn 3.", "turn 3."]);
    expect([billed.calls, ids.length, await costOf(run)]).toEqual([3, 2, billed.tokens]);
    expect((await stepsOf(run)).map(([key]) => key)).toEqual([
      "model",
      `work ${ids[0]}`,
      "model#2",
      `work ${ids[1]}`,
      "model#3",
    ]);
    expect(await textOf(run)).toBe(textOfTurns(3));
  });

  test("streams text while the model is still answering", async () => {
    const read = deferred();
    const { model } = await provide(async function* () {
      yield "early ";
      await read.promise;
      yield "late";
    });
    const run = await start((task) => ask(task, { model }));
    expect((await run.stream().next()).value).toMatchObject({ chunk: "early " });
    read.resolve();
    expect(await answerOf(run)).toBe("early late");
  });

  test("runs tools side by side, and gives each its own result on a replay", async () => {
    const { model } = await provide(calling(work(1), work(2)));
    const second = deferred();
    const crossing = {
      work: toolOf(async ({ n }) => {
        await (n === 1 ? second.promise : second.resolve());
        return `result ${n}`;
      }),
    };
    const run = await start(replayed((task) => ask(task, { model, tools: crossing })));
    expect(await answerOf(run)).toEqual(["result 1|result 2", "result 1|result 2"]);
  });

  test("keeps the provider's own count within a budget, and goes on once that is raised", async () => {
    const { model, billed } = await provide(counting(21));
    const run = await start((task) => ask(task, { model, tools }, { costUnits: 70 }), { maxCostUnits: 300 });
    await expect(run.result()).rejects.toMatchObject({
      failure: { budget: { limitName: "max_cost_units" } },
    });
    expect(billed.tokens).toBeGreaterThan(230);
    expect(billed.tokens).toBeLessThanOrEqual(300);
    await run.setBudget({ maxCostUnits: 5000 });
    await run.retry();
    expect(await answerOf(run)).toBe("turn 21.");
    expect([billed.calls, await costOf(run)]).toEqual([21, billed.tokens]);
  });

  test.each([0, 2])("throws BudgetExceededError at the handler after %d calls", async (calls) => {
    const { model, billed } = await provide(counting(5));
    const options = { costUnits: 10, costOf: () => 10 };
    const run = await start((task) => caught(ask(task, { model, tools }, options)), {
      maxCostUnits: 10 * calls + 5,
    });
    expect([await answerOf(run), billed.calls]).toEqual(["over budget", calls]);
  });

  test.each([1, 5])(
    "does not tell the model of a budget that stops a tool, in a loop of at most %d",
    async (steps) => {
      const { model, billed } = await provide(calling(work(1)));
      const run = await start(
        (task) => {
          const dear = { work: toolOf(() => task.step("search", () => 1, { costUnits: 50 })) };
          return caught(ask(task, { model, tools: dear, stopWhen: isStepCount(steps) }, BY_THE_CALL));
        },
        { maxCostUnits: 10 },
      );
      expect([await answerOf(run), billed.calls]).toEqual(["over budget", 1]);
    },
  );

  test("tells the model of a tool's error, and the handler of a permanent one", async () => {
    const { model } = await provide(calling(work(1)));
    const failing = (error: Error) =>
      start((task) => caught(ask(task, { model, tools: { work: toolOf(() => Promise.reject(error)) } })));
    expect(await answerOf(await failing(new Error("no such file")))).toMatch(/^(?!failed).*no such file$/);
    expect(await answerOf(await failing(new PermanentError("stop")))).toBe("failed: stop");
  });

  test("fails the step whose stream brings an error, and takes its text back", async () => {
    const { model, billed } = await provide(function* (messages) {
      if (billed.calls !== 2) return yield* counting(2)(messages);
      yield "half a ";
      throw new Error("the model fell over");
    });
    const run = await start((task) => ask(task, { model, tools }, BY_THE_CALL));
    expect(await answerOf(run)).toBe("turn 2.");
    expect([billed.calls, await costOf(run), await textOf(run)]).toEqual([3, 3, textOfTurns(2)]);
    const errors = (await collect(run.history())).flatMap(({ kind }) =>
      kind.case === "handlerStepEnded" && kind.value.outcome.case === "error"
        ? [[kind.value.key, kind.value.outcome.value.message]]
        : [],
    );
    expect(errors).toEqual([["model#2", "the model fell over"]]);
  });

  test("has the framework retry a call that was turned away, free of charge, and replays that", async () => {
    const { model, billed } = await provide(() => {
      if (billed.calls === 1) throw new HttpError(429, "slow down");
      return ["fine"];
    });
    const run = await start(replayed((task) => ask(task, { model }, BY_THE_CALL)));
    expect(await answerOf(run)).toEqual(["fine", "fine"]);
    expect(await stepsOf(run)).toEqual([
      ["model", 0],
      ["model#2", 1],
    ]);
  });

  test.each([
    [401, 1],
    [503, 3],
  ])("gives up on the status %d after %d attempts", async (status, attempts) => {
    const { model, billed } = await provide(() => {
      throw new HttpError(status, "not today");
    });
    const run = await start((task) => ask(task, { model, maxRetries: 0 }));
    await expect(run.result()).rejects.toThrow("not today");
    expect([billed.calls, await costOf(run)]).toEqual([attempts, 0]);
  });

  test("asks at a gate for each call that needs approval, and runs only the one that gets it", async () => {
    const { model, billed } = await provide(calling(work(1), work(2)));
    const done: number[] = [];
    const settings = {
      model,
      tools: { work: toolOf(({ n }) => done.push(n) && "done") },
      toolApproval: { work: "user-approval" },
    } as const;
    const run = await start(replayed((task) => ask(task, settings)));
    const first = await gateOf(run);
    expect(first).toMatchObject({ name: "work", prompt: 'work({"n":1})' });
    await run.reject({ reason: "too dear" });
    expect(await gateOf(run, first.visitId)).toMatchObject({ prompt: 'work({"n":2})' });
    expect(done).toEqual([]);
    await run.approve();
    const [answer] = (await answerOf(run)) as [string];
    expect(answer.split("|").sort()).toEqual(["The call was denied: too dear", "done"]);
    expect([done, billed.calls]).toEqual([[2], 2]);
  });
});

describe("approval", () => {
  test.each(["needsApproval", "a tool's function", "one function"])(
    "by %s holds though the rule changes during the wait",
    async (form) => {
      const { model } = await provide(calling(work(7)));
      let isStrict = true;
      let done = 0;
      const rule = () => (isStrict ? "user-approval" : undefined);
      const settings = {
        model,
        tools: {
          work: { ...toolOf(() => ++done), needsApproval: () => form === "needsApproval" && isStrict },
        },
        toolApproval: { "a tool's function": { work: rule }, "one function": rule }[form],
      };
      const run = await start((task) => WAYS.streamText(task, settings));
      for await (const { tasks } of run.watch()) if (tasks?.suspendedCount) break;
      isStrict = false;
      await run.reject();
      expect([await answerOf(run), done]).toEqual([expect.stringContaining("denied"), 0]);
    },
  );

  test.each([
    ["nobody approved it in time", "short"],
    ["too long to show", "long".repeat(5000)],
  ])("is denied when %s", async (reason, text) => {
    const { model } = await provide(calling({ tool: "send", input: { text } }));
    const send = tool({
      inputSchema: z.object({ text: z.string() }),
      needsApproval: true,
      execute: () => "sent",
    });
    const run = await start((task) =>
      WAYS.generateText(task, { model, tools: { send } }, { approvalTimeoutMs: 50 }),
    );
    expect(await answerOf(run)).toContain(reason);
  });
});

describe("the result of streamText", () => {
  test("gives the handler text while the model is still answering, outside the model's step", async () => {
    const read = deferred();
    const { model } = await provide(async function* () {
      yield "early";
      await read.promise;
      yield "late";
    });
    const run = await start(async (task) => {
      const onChunk = ({ chunk }: { chunk: { type: string } }) =>
        chunk.type === "text-delta" ? task.step("saw", () => read.resolve()) : undefined;
      return collect(durable(task, streamText)({ model, prompt: "Go", onChunk }).textStream);
    });
    expect(await answerOf(run)).toEqual(["early", "late"]);
    expect((await stepsOf(run)).map(([key]) => key).sort()).toEqual(["model", "saw", "saw#2"]);
  });

  test.each(["textStream", "consumeStream"])("throws a refusal from %s too", async (how) => {
    const { model } = await provide(counting(5));
    const run = await start(
      (task) => {
        const result = durable(
          task,
          streamText,
          BY_THE_CALL,
        )({ model, tools, prompt: "Go", stopWhen: isStepCount(5) });
        return caught(how === "textStream" ? collect(result.textStream) : result.consumeStream());
      },
      { maxCostUnits: 2 },
    );
    expect(await answerOf(run)).toBe("over budget");
  });
});

test("a provider that stays down fails the run, once the framework's retries and the task's attempts are spent", async () => {
  const { model, billed } = await provide(() => {
    throw new HttpError(503, "not today");
  });
  const run = await start((task) => WAYS.streamText(task, { model, maxRetries: 1 }));
  await expect(run.result()).rejects.toThrow("not today");
  // A later attempt replays the first try's failure, and makes only the last one again.
  expect(billed.calls).toBe(4);
});

test("what is stored grows with the turns, and not with their square", async () => {
  const bytesOf = async (turns: number) => {
    const { model } = await provide((messages) => [
      ...Array<string>(50).fill("ten bytes "),
      ...counting(turns)(messages),
    ]);
    const run = await start((task) => WAYS.streamText(task, { model, tools }));
    await run.result();
    return (await run.export()).length;
  };
  const [few, many] = [await bytesOf(5), await bytesOf(50)];
  expect(many).toBeLessThan(11 * few);
  expect(many).toBeLessThan(50 * 3000);
});

test("a model that prepareStep or prepareCall chooses is durable too, and priced by its id", async () => {
  const { model, baseUrl } = await provide(counting(2));
  const agent = new ToolLoopAgent({
    model,
    prepareCall: (call) => ({ ...call, tools, model: modelAt(baseUrl, "small") }),
    prepareStep: ({ stepNumber, model: given }) => ({
      model: stepNumber === 0 ? given : modelAt(baseUrl, "large"),
    }),
  });
  const options = { costOf: (_usage: unknown, id: string) => ({ small: 1.5, large: 9 })[id] ?? 0 };
  const run = await start(
    async (task) => (await durable(task, agent, options).generate({ prompt: "Go" })).text,
  );
  await run.result();
  expect(await stepsOf(run)).toEqual([
    ["model", 2],
    [expect.stringMatching(/^work /), 0],
    ["model#2", 9],
  ]);
});

test("a tool has its step, may yield, and may run a quiet agent of its own", async () => {
  const outer = await provide(calling(work(1)));
  const inner = await provide(() => ['{"found":', "3}"]);
  const run = await start((task) => {
    const delegate = toolOf(async function* (_input, options) {
      yield "working";
      stepOf(options).reportCost(5);
      const output = Output.object({ schema: z.object({ found: z.number() }) });
      yield (
        await durable(task, generateText, { ...BY_THE_CALL, writeText: false })({
          model: inner.model,
          prompt: "Find",
          output,
        })
      ).output.found;
    });
    return WAYS.streamText(task, { model: outer.model, tools: { work: delegate } }, BY_THE_CALL);
  });
  expect([await answerOf(run), await textOf(run), await costOf(run)]).toEqual(["3", "3", 8]);
  expect(await stepsOf(run)).toContainEqual([expect.stringMatching(/^work \w+\/model$/), 1]);
});

test("agents with names of their own run side by side, and are replayed in any order", async () => {
  const { model } = await provide((messages) => [
    String(messages[0]?.content),
    ...(turnOf(messages) < 3 ? [work(1)] : []),
  ]);
  const names = ["left", "right"];
  const run = await start(
    replayed(async (task) => {
      const asking = names.reverse().map(async (name) => {
        const { text } = await durable(task, generateText, { name })({
          model,
          tools,
          prompt: name,
          stopWhen: isStepCount(3),
        });
        return `${name} ${text}`;
      });
      return (await Promise.all(asking)).sort().join();
    }),
  );
  expect(await answerOf(run)).toEqual(["left left,right right", "left left,right right"]);
});

test("a reply without an id or usage keeps its reasoning, file, id and time on a replay, and costs its reservation", async () => {
  const none = {
    total: undefined,
    noCache: undefined,
    cacheRead: undefined,
    cacheWrite: undefined,
    text: undefined,
    reasoning: undefined,
  };
  const model = new MockLanguageModelV4({
    doStream: {
      stream: new ReadableStream({
        start(parts) {
          parts.enqueue({ type: "reasoning-start", id: "0" });
          parts.enqueue({ type: "reasoning-delta", id: "0", delta: "let me " });
          parts.enqueue({
            type: "reasoning-delta",
            id: "0",
            delta: "draw",
            providerMetadata: { test: { signature: "abc" } },
          });
          parts.enqueue({ type: "reasoning-end", id: "0" });
          parts.enqueue({
            type: "file",
            mediaType: "image/png",
            data: { type: "data", data: Uint8Array.of(1, 2, 3) },
          });
          parts.enqueue({
            type: "finish",
            finishReason: { unified: "stop", raw: "stop" },
            usage: { inputTokens: none, outputTokens: none },
          });
          parts.close();
        },
      }),
    },
  });
  const run = await start(
    replayed(async (task) => {
      const { finalStep } = await durable(task, generateText, {
        costUnits: ({ prompt }) => 7 * prompt.length,
      })({ model, prompt: "Go" });
      const { id, timestamp } = finalStep.response;
      return {
        id,
        ms: timestamp.getTime(),
        reasoning: finalStep.content[0],
        bytes: [...finalStep.files[0]!.uint8Array],
      };
    }),
  );
  const [first, second] = (await answerOf(run)) as object[];
  expect(first).toMatchObject({
    bytes: [1, 2, 3],
    reasoning: { text: "let me draw", providerMetadata: { test: { signature: "abc" } } },
  });
  expect(second).toEqual(first);
  expect([await costOf(run), await textOf(run)]).toEqual([7, ""]);
});

test("a misspelt option, or something that is no agent, is refused", () => {
  const task = {} as Task;
  expect(() => durable(task, generateText, { costUnit: 5 } as never)).toThrow('no option "costUnit"');
  expect(() => durable(task, generateText, { costUnits: -1 })).toThrow("costUnits must be a whole number");
  expect(() => durable(task, {} as never)).toThrow("generateText, streamText or a ToolLoopAgent");
  expect(() => stepOf({ toolCallId: "1" })).toThrow("the second argument of a tool");
});
