import { toFailure } from "../../client/run-info.js";
import { errorsBehind } from "../../describe-error.js";
import { BudgetExceededError } from "../../errors.js";
import { StepFailedError } from "../../handler-steps.js";
import type * as pb from "../../proto.js";

/** The errors that an attempt's steps have thrown, and which of them its handler did not catch. */
export class Failures {
  private readonly keysOf = new Map<unknown, { keys: string[]; byService: boolean }>();
  private sinceLastStep: unknown[] = [];

  /** `keys` are those of every try, and of the pauses between them. */
  errorOf({ key, outcome }: pb.StoredStep, keys: string[], cause: unknown): Error {
    const failure = outcome.case === "failure" ? toFailure(outcome.value) : undefined;
    const {
      type: errorType,
      permanent,
      message = failure?.message ?? "",
    } = outcome.case === "error" ? outcome.value : {};
    const error = failure?.budget
      ? new BudgetExceededError(`the step "${key}" does not fit: ${message}`, failure.budget)
      : new StepFailedError(
          message,
          { step: key, errorType, permanent, failure },
          cause === undefined ? undefined : { cause },
        );
    this.keysOf.set(error, { keys, byService: failure !== undefined });
    this.sinceLastStep.push(error);
    return error;
  }

  stepBegun(): void {
    if (this.sinceLastStep.length > 0) this.sinceLastStep = [];
  }

  /** Whether a failed step is what led to this. */
  isBehind(thrown: unknown): boolean {
    return [...errorsBehind(thrown)].some((error) => this.keysOf.has(error));
  }

  /** A framework may throw an error of its own that names no cause. The failures that no step has followed are then to blame. */
  uncaughtKeys(thrown: unknown): string[] {
    const errors = this.isBehind(thrown) ? [...errorsBehind(thrown)] : this.sinceLastStep;
    const failures = errors.flatMap((error) => this.keysOf.get(error) ?? []);
    return failures.sort((a, b) => Number(a.byService) - Number(b.byService)).flatMap(({ keys }) => keys);
  }
}
