import type { DescMethod, Message } from "@bufbuild/protobuf";
import { Role } from "@weir/sdk/proto";
import { quote } from "../../engine/support/errors.js";
import { Cancellation, type Context, repeat } from "../../runtime/replica.js";
import type { Call, Route } from "../route.js";
import { NAMESPACE_HEADER, namespaceOf } from "../validate.js";
import { type Authenticator, LAPSED } from "./authenticator.js";
import {
  bearerOf,
  type Caller,
  denied,
  EVERY_NAMESPACE,
  reaches,
  unauthenticated,
  withCode,
} from "./caller.js";
import { requireRole, requireRolesFor } from "./roles.js";
import { shownTo } from "./run-rights.js";
import { isRunToken } from "./run-tokens.js";

const RECHECK_EVERY_MS = 500;

class AdmittedCall implements Call {
  /** Not the port's own, whose cancelling would tell the client to try again. */
  readonly cancellation = new Cancellation();
  readonly actor: string;
  private evicted = false;

  constructor(
    private readonly call: Call,
    readonly caller: Caller,
  ) {
    this.actor = caller.name;
    if (call.cancellation.cancelled) this.cancellation.cancel();
    else call.cancellation.onCancel(() => this.cancellation.cancel());
  }

  get closed(): Cancellation | undefined {
    return this.call.closed;
  }

  get requests(): AsyncIterable<Message> | undefined {
    return this.call.requests;
  }

  get traceparent(): string | undefined {
    return this.call.traceparent;
  }

  header(name: string): string | undefined {
    const { run, namespaces } = this.caller;
    return run && name === NAMESPACE_HEADER ? namespaces[0] : this.call.header(name);
  }

  shown(response: Message): Message {
    return this.caller.run ? shownTo(this.caller.run, response) : response;
  }

  evictIfLapsed(): void {
    if (!this.caller.lapsed()) return;
    this.evicted = true;
    this.cancellation.cancel();
  }

  throwIfEvicted(): void {
    if (this.evicted) throw unauthenticated(LAPSED);
  }
}

/**
 * Lets a call through only with a token that allows it, and for only as long as the token lasts. Where no token is
 * `required`, one for a run still counts, so that a page behaves on a laptop as it will in production.
 */
export class Guard {
  private readonly underWay = new Set<AdmittedCall>();

  constructor(
    private readonly context: Context,
    private readonly authenticator: Authenticator,
    private readonly required: boolean,
  ) {
    repeat(context, RECHECK_EVERY_MS, "tokens could not be checked", () => {
      for (const call of this.underWay) call.evictIfLapsed();
    });
  }

  protect(route: Route): Route {
    const isGuarded = (call: Call): boolean =>
      this.required || isRunToken(bearerOf(call.header("authorization")));
    return route.kind === "unary"
      ? {
          ...route,
          handle: (request, call) =>
            isGuarded(call) ? this.answer(route, request, call) : route.handle(request, call),
        }
      : {
          ...route,
          handle: (request, call) =>
            isGuarded(call) ? this.stream(route, request, call) : route.handle(request, call),
        };
  }

  /** Metrics name the namespaces, queues and handlers of every team. */
  async admitToMetrics(authorization: string | undefined): Promise<void> {
    if (!this.required) return;
    const caller = await this.authenticator.identify(authorization);
    requireRole(caller, "/metrics", [Role.READ]);
    if (!reaches(caller, EVERY_NAMESPACE)) throw denied('/metrics needs a token for every namespace, "*"');
  }

  private async answer(route: Route & { kind: "unary" }, request: Message, given: Call): Promise<Message> {
    const call = await this.admit(route.method, request, given);
    try {
      return call.shown(await route.handle(request, call));
    } finally {
      this.dismiss(call);
    }
  }

  private async *stream(
    route: Route & { kind: "stream" },
    request: Message,
    given: Call,
  ): AsyncGenerator<Message> {
    const call = await this.admit(route.method, request, given);
    try {
      for await (const message of route.handle(request, call)) {
        call.evictIfLapsed();
        call.throwIfEvicted();
        yield call.shown(message);
      }
    } finally {
      this.dismiss(call);
    }
  }

  private async admit(method: DescMethod, request: Message, given: Call): Promise<AdmittedCall> {
    const caller = await this.authenticator.identify(given.header("authorization"));
    const call = new AdmittedCall(given, caller);
    try {
      const namespace = namespaceOf(call);
      if (!reaches(caller, namespace))
        throw denied(`this token is not for the namespace ${quote(namespace)}`);
    } catch (error) {
      throw withCode(error, this.context.log);
    }
    requireRolesFor(caller, method, request);
    this.underWay.add(call);
    return call;
  }

  /** An eviction takes the place of whatever the handler made of being cancelled. */
  private dismiss(call: AdmittedCall): void {
    this.underWay.delete(call);
    call.throwIfEvicted();
  }
}
