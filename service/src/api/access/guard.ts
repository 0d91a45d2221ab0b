import type { DescMethod, Message } from "@bufbuild/protobuf";
import { Role } from "@weir/sdk/proto";
import { quote } from "../../engine/support/errors.js";
import { Cancellation, type Context, repeat } from "../../runtime/replica.js";
import type { Call, Route } from "../route.js";
import { namespaceOf } from "../validate.js";
import { type Authenticator, LAPSED } from "./authenticator.js";
import { type Caller, denied, EVERY_NAMESPACE, reaches, unauthenticated, withCode } from "./caller.js";
import { requireRole, requireRolesFor } from "./roles.js";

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
    return this.call.header(name);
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

/** Lets a call through only with a token that allows it, and for only as long as the token lasts. */
export class Guard {
  private readonly underWay = new Set<AdmittedCall>();

  constructor(
    private readonly context: Context,
    private readonly authenticator: Authenticator,
  ) {
    repeat(context, RECHECK_EVERY_MS, "tokens could not be checked", () => {
      for (const call of this.underWay) call.evictIfLapsed();
    });
  }

  protect(route: Route): Route {
    return route.kind === "unary"
      ? { ...route, handle: (request, call) => this.answer(route, request, call) }
      : { ...route, handle: (request, call) => this.stream(route, request, call) };
  }

  /** Metrics name the namespaces, queues and handlers of every team. */
  async admitToMetrics(authorization: string | undefined): Promise<void> {
    const caller = await this.authenticator.identify(authorization);
    requireRole(caller, "/metrics", [Role.READ]);
    if (!reaches(caller, EVERY_NAMESPACE)) throw denied('/metrics needs a token for every namespace, "*"');
  }

  private async answer(route: Route & { kind: "unary" }, request: Message, given: Call): Promise<Message> {
    const call = await this.admit(route.method, request, given);
    try {
      return await route.handle(request, call);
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
        yield message;
      }
    } finally {
      this.dismiss(call);
    }
  }

  private async admit(method: DescMethod, request: Message, given: Call): Promise<AdmittedCall> {
    const caller = await this.authenticator.identify(given.header("authorization"));
    try {
      const namespace = namespaceOf(given);
      if (!reaches(caller, namespace))
        throw denied(`this token is not for the namespace ${quote(namespace)}`);
    } catch (error) {
      throw withCode(error, this.context.log);
    }
    requireRolesFor(caller, method, request);
    const call = new AdmittedCall(given, caller);
    this.underWay.add(call);
    return call;
  }

  /** An eviction takes the place of whatever the handler made of being cancelled. */
  private dismiss(call: AdmittedCall): void {
    this.underWay.delete(call);
    call.throwIfEvicted();
  }
}
