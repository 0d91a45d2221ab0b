// A model's reply as its step stores it: the parts of its stream, with each text in one piece, and nothing of the request.
import type { Part, WholeReply } from "./framework.js";

type Delta = Extract<Part, { type: "text-delta" | "reasoning-delta" }>;
type Prose = Extract<WholeReply["content"][number], { type: "text" | "reasoning" }>;

/** Tells a text from a reasoning that has the same id. */
function blockOf({ type, id }: { type: string; id: string }): string {
  return `${type.split("-")[0]} ${id}`;
}

export function toStored(parts: readonly Part[]): Part[] {
  const deltas = new Map<string, Delta>();
  return parts.flatMap((part): Part | [] => {
    switch (part.type) {
      case "text-delta":
      case "reasoning-delta": {
        const whole = deltas.get(blockOf(part));
        if (whole) {
          whole.delta += part.delta;
          whole.providerMetadata = part.providerMetadata ?? whole.providerMetadata;
          return [];
        }
        const first = { ...part };
        deltas.set(blockOf(part), first);
        return first;
      }
      case "text-end":
      case "reasoning-end":
        deltas.delete(blockOf(part));
        return part;
      case "file":
      case "reasoning-file":
        return part.data.type === "data" && typeof part.data.data !== "string"
          ? { ...part, data: { type: "data", data: Buffer.from(part.data.data).toString("base64") } }
          : part;
      // The call of a tool repeats its input.
      case "tool-input-start":
      case "tool-input-delta":
      case "tool-input-end":
      case "ping":
      case "raw":
        return [];
      default:
        return part;
    }
  });
}

/** JSON has turned its date or URL into text. */
export function fromStored(part: Part): Part {
  if (part.type === "response-metadata" && part.timestamp)
    return { ...part, timestamp: new Date(part.timestamp) };
  if ((part.type === "file" || part.type === "reasoning-file") && part.data.type === "url")
    return { ...part, data: { ...part.data, url: new URL(part.data.url) } };
  return part;
}

/** What the model would have returned had it not been asked for a stream. */
export function wholeReplyOf(parts: readonly Part[]): WholeReply {
  const reply: Partial<WholeReply> = {};
  const content: WholeReply["content"] = [];
  const blocks = new Map<string, Prose>();
  for (const part of parts) {
    switch (part.type) {
      case "text-start":
      case "reasoning-start": {
        const block: Prose = {
          type: part.type === "text-start" ? "text" : "reasoning",
          text: "",
          providerMetadata: part.providerMetadata,
        };
        blocks.set(blockOf(part), block);
        content.push(block);
        break;
      }
      case "text-delta":
      case "reasoning-delta":
      case "text-end":
      case "reasoning-end": {
        const block = blocks.get(blockOf(part));
        if (!block) break;
        if ("delta" in part) block.text += part.delta;
        if ("citations" in part && block.type === "text") block.citations = part.citations;
        block.providerMetadata = part.providerMetadata ?? block.providerMetadata;
        break;
      }
      case "stream-start":
        reply.warnings = part.warnings;
        break;
      case "response-metadata": {
        const {
          id = reply.response?.id,
          timestamp = reply.response?.timestamp,
          modelId = reply.response?.modelId,
        } = part;
        reply.response = { id, timestamp, modelId };
        break;
      }
      case "finish":
        Object.assign(reply, {
          usage: part.usage,
          finishReason: part.finishReason,
          providerMetadata: part.providerMetadata,
        });
        break;
      default:
        content.push(part as (typeof content)[number]);
    }
  }
  // A reply is stored only if it has its "finish".
  return { warnings: [], ...reply, content } as WholeReply;
}
