// A worker in a process of its own, for a test to kill.
import { handler, Weir } from "@weir/sdk";
import { BY_THE_CALL, modelAt, toolOf, WAYS } from "./agents.js";

const agent = handler(
  "agent",
  async ({ way, baseUrl }: { way: keyof typeof WAYS; baseUrl: string }, task) => ({
    answer: await WAYS[way](
      task,
      { model: modelAt(baseUrl), tools: { work: toolOf(({ n }) => n) } },
      BY_THE_CALL,
    ),
  }),
);

new Weir().worker({ handlers: [agent] });
