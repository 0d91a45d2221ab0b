// A server that speaks OpenAI's chat completions, and takes what it says from a script.
import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import { HttpError, listen, readJson, sendJson, serve } from "./http.js";

export interface Message {
  role: string;
  content?: string | { text?: string }[] | null;
  tool_calls?: { function: { name: string; arguments: string } }[];
}

/** Some text, or a call of a tool. Each counts as one token. */
export type Piece = string | { tool: string; input: object };

/** Gives the reply to a conversation. An error is an HTTP status before the first piece, and an event after it. */
export type Script = (messages: Message[]) => AsyncIterable<Piece> | Iterable<Piece>;

export interface Provider {
  baseUrl: string;
  /** What a real one would bill, whether or not the caller stayed to hear the answer. */
  readonly billed: { calls: number; tokens: number };
  close(): void;
}

export function textOf({ content }: Message): string {
  return Array.isArray(content) ? content.map(({ text = "" }) => text).join("") : (content ?? "");
}

/** One answer, sent as it grows if the caller asked for a stream, and otherwise at its end. */
class Completion {
  outputTokens = 0;
  private text = "";
  private readonly toolCalls: object[] = [];
  private readonly heading;

  constructor(
    private readonly response: ServerResponse,
    model: unknown,
    private readonly streams: boolean,
  ) {
    const object = streams ? "chat.completion.chunk" : "chat.completion";
    this.heading = { id: `chatcmpl-${randomUUID()}`, object, created: Math.floor(Date.now() / 1000), model };
  }

  add(piece: Piece): void {
    this.outputTokens++;
    if (typeof piece === "string") {
      this.text += piece;
      return this.sendDelta({ content: piece });
    }
    const call = {
      index: this.toolCalls.length,
      id: `call_${randomUUID().slice(0, 8)}`,
      type: "function",
      function: { name: piece.tool, arguments: JSON.stringify(piece.input) },
    };
    this.toolCalls.push(call);
    this.sendDelta({ tool_calls: [call] });
  }

  end(inputTokens: number): void {
    const { heading, outputTokens, toolCalls } = this;
    const reason = toolCalls.length > 0 ? "tool_calls" : "stop";
    const usage = {
      prompt_tokens: inputTokens,
      completion_tokens: outputTokens,
      total_tokens: inputTokens + outputTokens,
    };
    if (!this.streams) {
      const message = {
        role: "assistant",
        content: this.text,
        tool_calls: toolCalls.length > 0 ? toolCalls : undefined,
      };
      return sendJson(this.response, {
        ...heading,
        choices: [{ index: 0, message, finish_reason: reason }],
        usage,
      });
    }
    this.sendDelta({}, reason);
    this.send({ ...heading, choices: [], usage });
    this.response.end("data: [DONE]\n\n");
  }

  breakOff({ message }: Error): void {
    this.send({ error: { message, type: "server_error" } });
    this.response.end();
  }

  private sendDelta(delta: object, reason: string | null = null): void {
    const choice = { index: 0, delta: { role: "assistant", ...delta }, finish_reason: reason };
    if (this.streams) this.send({ ...this.heading, choices: [choice] });
  }

  private send(event: object): void {
    if (!this.response.headersSent) this.response.writeHead(200, { "content-type": "text/event-stream" });
    this.response.write(`data: ${JSON.stringify(event)}\n\n`);
  }
}

export async function startProvider(script: Script): Promise<Provider> {
  const { server, origin } = await listen();
  const billed = { calls: 0, tokens: 0 };
  serve(server, async (request, response) => {
    if (request.url !== "/v1/chat/completions") throw new HttpError(404, "there are only chat completions");
    const { messages, model, stream } = await readJson(request);
    if (!Array.isArray(messages)) throw new HttpError(400, "messages must be a list");
    const inputTokens = (messages as Message[]).flatMap((message) => textOf(message).split(" ")).length;
    const completion = new Completion(response, model, stream === true);
    billed.calls++;
    try {
      for await (const piece of script(messages as Message[])) {
        billed.tokens += completion.outputTokens === 0 ? inputTokens + 1 : 1;
        completion.add(piece);
      }
      completion.end(inputTokens);
    } catch (error) {
      if (!response.headersSent) throw error;
      completion.breakOff(error as Error);
    }
  });
  return { baseUrl: `${origin}/v1`, billed, close: () => server.close().closeAllConnections() };
}
