import type { status } from "@grpc/grpc-js";
import { brand } from "./brand.js";

/** A gRPC status code in lower case, such as "not_found". */
export type ErrorCode = Lowercase<Exclude<keyof typeof status, "OK">>;

/** A limit that was, or would have been, broken. */
export interface BudgetBreach {
  /** Such as "max_cost_units". */
  limitName: string;
  limit: number;
  needed: number;
}

/** A call failed, or the SDK refused its arguments. */
export class WeirError extends Error {
  static {
    brand(this, "WeirError");
  }

  override name = "WeirError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** A call, or a step inside a handler, was refused because it would break a limit. */
export class BudgetExceededError extends WeirError {
  static {
    brand(this, "BudgetExceededError");
  }

  override name = "BudgetExceededError";

  constructor(
    message: string,
    readonly budget: BudgetBreach,
  ) {
    super("failed_precondition", message);
  }
}

/** Thrown by a handler to fail its task without another attempt. */
export class PermanentError extends Error {
  static {
    brand(this, "PermanentError");
  }

  override name = "PermanentError";
}

export function invalid(message: string): WeirError {
  return new WeirError("invalid_argument", message);
}

export function hasCode(error: unknown, code: ErrorCode): boolean {
  return error instanceof WeirError && error.code === code;
}
