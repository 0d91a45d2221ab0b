import { randomUUID } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Duration } from "@bufbuild/protobuf/wkt";
import { type Budget, encodeBudget } from "../budget.js";
import { type Definition, encodeRef, isDefinition, type WorkflowRef } from "../builder/draft.js";
import { checkKeys, ifSet } from "../checks.js";
import { hasCode, invalid } from "../errors.js";
import { stringifyJson } from "../json.js";
import type * as pb from "../proto.js";
import { applySchema, type Eventually, isPromise } from "../schema.js";
import type { Batcher } from "./batcher.js";
import { runOf } from "./result.js";
import { type CallOptions, payloadOf } from "./run-handle.js";

export interface DispatchOptions extends CallOptions {
  /** A key that is in use returns its run, and starts nothing. */
  idempotencyKey?: string;
  /** Fail with "already_exists" where `mismatch` would have been true. */
  rejectMismatch?: boolean;
  /** For finding the run with `list`. */
  labels?: Record<string, string>;
  /** The limits set here replace the definition's, for this run. */
  budget?: Budget;
  /** The W3C trace context that the run's tasks will carry. Defaults to what the client's hook returns. */
  traceparent?: string;
}

/** The signal of `signalWithStart`. */
export interface FirstSignal {
  name: string;
  data?: object;
  /** The run takes each id once. */
  signalId?: string;
}

type Target = MessageInitShape<typeof pb.DispatchRequestSchema>["target"];

const KEYS = ["idempotencyKey", "rejectMismatch", "labels", "budget", "traceparent", "signal"] as const;

const TRACEPARENT = /^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}(-[!-~]+)?$/;

function encodeSignal(first: FirstSignal): MessageInitShape<typeof pb.FirstSignalSchema> {
  checkKeys("a first signal", first, ["name", "data", "signalId"]);
  return { name: first.name, payload: payloadOf(first.data), signalId: first.signalId || randomUUID() };
}

export function checkInput(workflow: Definition | WorkflowRef, input: unknown): Eventually<unknown> {
  if (!isDefinition(workflow) || !workflow.inputSchema) return input;
  return applySchema(workflow.inputSchema, input, "input", (issues) =>
    invalid(`the input does not fit the schema of workflow "${workflow.definition.name}": ${issues}`),
  );
}

/** Dispatches, naming by its hash each definition that the service is known to have. */
export class Dispatcher {
  private readonly hashes = new WeakMap<Definition, string>();

  constructor(
    private readonly batcher: Batcher,
    private readonly currentTrace?: () => string | undefined,
  ) {}

  async dispatch(
    workflow: Definition | WorkflowRef,
    input: unknown,
    options: DispatchOptions,
    { wait, first }: { wait?: Duration; first?: FirstSignal } = {},
  ): Promise<pb.DispatchResponse> {
    checkKeys("a dispatch", options, KEYS);
    const { idempotencyKey: givenKey, rejectMismatch, labels, signal } = options;
    // On the wire an empty key means none, which would make a retry start a second run.
    if (givenKey !== undefined && !givenKey) throw invalid("idempotencyKey must not be blank");
    const idempotencyKey = givenKey ?? randomUUID();
    const checked = checkInput(workflow, input);
    // Awaiting needlessly would let the caller change the input before it has been read.
    const value = stringifyJson(isPromise(checked) ? await checked : checked, "input");
    const initialState = { case: "inputJson", value } as const;
    const budget = ifSet(options.budget, encodeBudget);
    const traceparent = (options.traceparent ?? this.currentTrace?.()) || undefined;
    if (traceparent !== undefined && !TRACEPARENT.test(traceparent)) {
      throw invalid(`traceparent is not a W3C trace context: ${JSON.stringify(traceparent)}`);
    }
    const firstSignal = ifSet(first, encodeSignal);
    const send = (target: Target): Promise<pb.DispatchResponse> =>
      this.batcher.call(
        "dispatch",
        { target, initialState, idempotencyKey, rejectMismatch, labels, budget, wait, signal: firstSignal },
        signal,
        traceparent,
      );
    const response = await (isDefinition(workflow)
      ? this.sendDefinition(workflow, send)
      : send({ case: "workflow", value: encodeRef(workflow) }));
    // Only an earlier attempt of this very call can have used a generated key.
    response.created ||= givenKey === undefined;
    response.duplicateSignal &&= Boolean(first?.signalId);
    return response;
  }

  private async sendDefinition(
    workflow: Definition,
    send: (target: Target) => Promise<pb.DispatchResponse>,
  ): Promise<pb.DispatchResponse> {
    const hash = this.hashes.get(workflow);
    if (hash !== undefined) {
      try {
        return await send({ case: "definitionHash", value: hash });
      } catch (error) {
        if (!hasCode(error, "not_found")) throw error;
        this.hashes.delete(workflow);
      }
    }
    const response = await send({ case: "definition", value: workflow.definition });
    // A run that already held the key may have any other definition.
    if (response.created) this.hashes.set(workflow, runOf(response).definitionHash);
    return response;
  }
}
