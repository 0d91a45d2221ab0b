import type { RunHandle } from "@weir/sdk";
import { type Message, type Piece, type Script, startProvider } from "../../examples/src/support/provider.js";
import { collect } from "../sdk/helpers.js";
import { afterFile } from "../support/index.js";
import { modelAt } from "./agents.js";

export async function provide(script: Script) {
  const provider = await startProvider(script);
  afterFile(() => provider.close());
  return { ...provider, model: modelAt(provider.baseUrl) };
}

export const work = (n: number): Piece => ({ tool: "work", input: { n } });

/** Starts at 1. */
export const turnOf = (messages: Message[]) => messages.filter(({ role }) => role === "assistant").length + 1;

/** Says each turn's number, and calls a tool in every turn but the last. */
export const counting = (turns: number) => (messages: Message[]) => {
  const turn = turnOf(messages);
  return ["turn ", `${turn}.`, ...(turn < turns ? [work(turn)] : [])];
};

/** Makes these calls, and then repeats what the tools have said. */
export const calling =
  (...calls: Piece[]): Script =>
  (messages) =>
    turnOf(messages) === 1
      ? calls
      : [messages.flatMap(({ role, content }) => (role === "tool" ? String(content) : [])).join("|")];

export const textOfTurns = (turns: number) =>
  Array.from({ length: turns }, (_, at) => `turn ${at + 1}.`).join("");

/** What a reader is left with at the run's end. */
export async function textOf(run: RunHandle<object>) {
  const items = await collect(run.stream<string>());
  const retracted = new Set(items.filter((item) => item.retracted).map(({ part }) => part));
  return items.flatMap(({ part, chunk }) => (retracted.has(part) ? [] : chunk)).join("");
}

export const costOf = async (run: RunHandle<object>) => (await run.status()).budget.usage.costUnits;
