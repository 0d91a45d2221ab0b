// Stands in for a model: it looks up the order that a question names, and refunds it if asked to.
import { setTimeout as sleep } from "node:timers/promises";
import { type Message, type Piece, textOf } from "./provider.js";

/** Slow enough to kill a worker in the middle of a sentence. */
const WORD_MS = 120;
const USUAL_ORDER = "A-1001";
const USUAL_AMOUNT = 40;

function replyTo(messages: Message[]): [text: string, call?: Piece] {
  const [question = ""] = messages.filter(({ role }) => role === "user").map(textOf);
  const [order, refund] = messages.filter(({ role }) => role === "tool").map(textOf);
  const id = /\b[A-Z]?-?\d{3,}\b/.exec(question)?.[0] ?? USUAL_ORDER;
  if (order === undefined)
    return [
      `Thank you for writing. Let me look up order ${id}.\n`,
      { tool: "look_up_order", input: { order_id: id } },
    ];
  if (/no order|not found|unknown/i.test(order)) return [`I am sorry, but I cannot find order ${id}.`];
  if (!/refund|money back/i.test(question))
    return [`I have found order ${id}. If anything is wrong with it, you can ask me for a refund.`];
  const amount = Number(/(?:amount|total|price)\W+(\d+(?:\.\d+)?)/.exec(order)?.[1] ?? USUAL_AMOUNT);
  if (refund === undefined)
    return [
      `I have found it, and I am sorry that it let you down. I will ask a colleague to approve a refund of $${amount}.\n`,
      { tool: "refund", input: { order_id: id, amount } },
    ];
  return /denied|rejected|declined|not approved/i.test(refund)
    ? ["I am sorry, but the refund was not approved."]
    : [`Your refund of $${amount} is on its way, and should reach you within five days.`];
}

export async function* supportScript(messages: Message[]): AsyncGenerator<Piece> {
  const [text, call] = replyTo(messages);
  for (const word of text.split(/(?<= )/)) {
    await sleep(WORD_MS);
    yield word;
  }
  if (call) yield call;
}
