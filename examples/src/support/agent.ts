// The support agent. It finds Weir by WEIR_ADDRESS, and its model by OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL.
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { handler, Weir, workflow } from "@weir/sdk";
import { durable, stepOf } from "@weir/sdk/ai";
import { tool, ToolLoopAgent } from "ai";
import { z } from "zod";

const { OPENAI_BASE_URL: baseURL, OPENAI_API_KEY: apiKey, OPENAI_MODEL: modelId } = process.env;
if (!baseURL || !modelId) throw new Error("set OPENAI_BASE_URL and OPENAI_MODEL");

const ORDERS = new Map([
  ["A-1001", { item: "teapot", amount: 40, status: "delivered" }],
  ["A-1002", { item: "kettle", amount: 65, status: "shipped" }],
]);

function orderOf(id: string): { amount: number } {
  const order = ORDERS.get(id);
  if (!order) throw new Error(`there is no order ${id}`);
  return order;
}

const agent = new ToolLoopAgent({
  model: createOpenAICompatible({ name: "openai", baseURL, apiKey, includeUsage: true })(modelId),
  instructions: "You answer a shop's customers, briefly. Look an order up before you refund it.",
  tools: {
    look_up_order: tool({
      description: "Gives an order's item, amount and status.",
      inputSchema: z.object({ order_id: z.string() }),
      execute: ({ order_id }) => orderOf(order_id),
    }),
    refund: tool({
      description: "Pays an amount back to the customer.",
      inputSchema: z.object({ order_id: z.string(), amount: z.number().positive() }),
      execute({ order_id, amount }, options) {
        if (amount > orderOf(order_id).amount) throw new Error("that is more than the order cost");
        // A payment service would take the step's id as its idempotency key, and so pay once.
        return { refunded: amount, reference: stepOf(options).id };
      },
    }),
  },
  toolApproval: { refund: "user-approval" },
});

const support = handler("support", async (state: { question: string }, task) => {
  const { text } = await durable(task, agent, { costUnits: 4000 }).generate({ prompt: state.question });
  return { answer: text };
});

// The short lease lets another worker take over soon after this one is killed.
const flow = workflow<{ question: string }>("support")
  .budget({ maxCostUnits: 20_000 })
  .step(support, { leaseMs: 3000 });

async function main(): Promise<void> {
  const weir = new Weir();
  await weir.register(flow);
  weir.worker({ workflows: [flow] });
  console.log(`The agent is working. Kill it mid-reply with: kill -9 ${process.pid}`);
}

void main();
