import { gateway, type LanguageModel, wrapLanguageModel } from "ai";
import type { Task } from "../handler.js";
import type { Model, ModelCall, Part } from "./framework.js";
import type { Guard } from "./guard.js";
import { retrySignalOf } from "./model-errors.js";
import { type Listener, modelStep } from "./model-step.js";
import type { DurableOptions } from "./options.js";
import { Relay } from "./relay.js";
import { wholeReplyOf } from "./reply.js";

/** A model whose every call is a step. */
export function durableModel(task: Task, options: DurableOptions, guard: Guard, given: LanguageModel): Model {
  async function call(model: Model, params: ModelCall, listener?: Listener): Promise<Part[]> {
    guard.beforeModelCall();
    try {
      return await modelStep(task, options, model, params, listener);
    } catch (error) {
      const retrySignal = retrySignalOf(error);
      if (retrySignal) guard.failUnlessRetried(error);
      else guard.fail(error);
      throw retrySignal ?? error;
    }
  }

  return wrapLanguageModel({
    model:
      typeof given === "string"
        ? (globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway).languageModel(given)
        : given,
    middleware: {
      wrapGenerate: async ({ model, params }) => wholeReplyOf(await call(model, params)),
      wrapStream({ model, params }) {
        const relay = new Relay();
        call(model, params, relay).then(
          (stored) => relay.end(stored),
          (error: unknown) => relay.fail(error),
        );
        return relay.reply;
      },
    },
  });
}
