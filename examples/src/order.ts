// Webhooks drive two orders. They arrive twice and out of order, and whichever comes first starts the
// order's run. One order cannot be shipped, and its payment is refunded.
import { randomUUID } from "node:crypto";
import { handler, PermanentError, RunFailedError, type UndoTask, Weir, WeirError, workflow } from "@weir/sdk";

interface Webhook {
  eventId: string;
  orderId: string;
  type: "paid" | "packed" | "delivered";
  data: object;
}

interface Payment {
  cents: number;
}

const ship = handler("ship", (state: { address: string }) => {
  if (state.address === "") throw new PermanentError("the parcel has no address");
  return { shippedTo: state.address };
});

// A real one would send task.id as the provider's idempotency key.
const refund = handler("refund", (state: { orderId: string }, { undo }: UndoTask<Payment>) => {
  // A signal's outcome is always known. Were the payment a task, it might have been cut off half-way.
  if (undo.outcomeKnown) console.log(`refunded ${undo.result.cents} cents`);
  else
    console.log(
      `asked the provider to void the charge ${undo.taskId} of order ${state.orderId}, if it has one`,
    );
});

const order = workflow<{ orderId: string }>("order")
  .compensateOnFailure()
  .timeout(30 * 24 * 3_600_000)
  .waitForSignal<Payment>("paid", { name: "payment", compensation: refund })
  .waitForSignal<{ address: string }>("packed")
  .step(ship)
  .waitForSignal("delivered");

/** All that an HTTP endpoint would do. Says whether the webhook was news. */
async function receive(weir: Weir, { eventId, orderId, type, data }: Webhook): Promise<boolean> {
  try {
    const signal = { name: type, data, signalId: eventId };
    const run = await weir.signalWithStart(order, { orderId }, signal, {
      idempotencyKey: `order:${orderId}`,
    });
    return !run.duplicateSignal;
  } catch (error) {
    // The order is closed, and the sender should stop trying.
    if (error instanceof WeirError && error.code === "failed_precondition") return false;
    throw error;
  }
}

function webhook(orderId: string, type: Webhook["type"], data: object = {}): Webhook {
  return { eventId: randomUUID(), orderId, type, data };
}

async function main(): Promise<void> {
  const weir = new Weir();
  weir.worker({ workflows: [order] });

  const [good, bad] = [randomUUID(), randomUUID()];
  const webhooks = [
    webhook(good, "delivered"),
    webhook(bad, "packed", { address: "" }),
    webhook(good, "packed", { address: "1 Mill Lane" }),
    webhook(good, "paid", { cents: 4200 }),
    webhook(bad, "paid", { cents: 1999 }),
  ];
  let taken = 0;
  for (const each of webhooks) {
    const news = await Promise.all([receive(weir, each), receive(weir, each)]);
    taken += news.filter(Boolean).length;
  }

  const { shippedTo } = await weir.runByKey<{ shippedTo: string }>(`order:${good}`).result();
  await weir
    .runByKey(`order:${bad}`)
    .result()
    .catch((error: unknown) => {
      if (!(error instanceof RunFailedError)) throw error;
      console.log(`one order failed at "${error.failure.step}"`);
    });
  console.log(`one order was delivered to ${shippedTo}`);
  console.log(`took ${taken} of ${webhooks.length * 2} webhooks`);

  await weir.close();
}

void main();
