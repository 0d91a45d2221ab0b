import { create, type Message, type MessageInitShape, type MessageShape } from "@bufbuild/protobuf";
import { Code, type ConnectError } from "@connectrpc/connect";
import { AdminService, WorkerService, WorkflowService } from "@weir/sdk/proto";
import type { Call } from "@weir/service/dist/api/route.js";
import { NAMESPACE_HEADER } from "@weir/service/dist/api/validate.js";
import { Cancellation } from "@weir/service/dist/runtime/support/cancellation.js";
import type { Cluster, Replica } from "./cluster.js";
import type { Machine } from "./machine.js";
import type { RequestStream } from "./request-stream.js";
import type { World } from "./world.js";

const METHODS = { ...WorkflowService.method, ...WorkerService.method, ...AdminService.method };

/** The calls that the simulation makes. */
export type Name = Exclude<
  keyof typeof METHODS,
  | "listEvents"
  | "exportRun"
  | "getDefinition"
  | "listLimits"
  | `${string}Artifact`
  | `${string}${"Token" | "Tokens" | "Retention"}`
>;
export type Request<N extends Name> = MessageShape<(typeof METHODS)[N]["input"]>;
export type Init<N extends Name> = MessageInitShape<(typeof METHODS)[N]["input"]>;
export type Response<N extends Name> = MessageShape<(typeof METHODS)[N]["output"]>;

/** Hears each answer as the replica gives it, whether or not it then reaches the caller. */
export interface Listener<N extends Name> {
  answered(response: Response<N>): void;
  refused(code: Code, message: string): void;
}

export interface Auditor {
  begin<N extends Name>(name: N, request: Request<N>): Listener<N>;
}

export interface Outcome<N extends Name> {
  /** Of a stream, the last message. */
  readonly response?: Response<N>;
  readonly code?: Code;
}

/** The network and the load balancer between the callers of one namespace and the replicas. */
export class Gateway {
  private readonly serving = new Set<Cancellation>();

  constructor(
    private readonly world: World,
    private readonly cluster: Pick<Cluster, "replicas">,
    private readonly auditor: Auditor,
    readonly namespace: string,
  ) {}

  /** Calls until the answer is one that trying again would not change. */
  async insist<N extends Name>(caller: Machine, name: N, init: Init<N>): Promise<Outcome<N>> {
    for (;;) {
      const outcome = await this.call(caller, name, init);
      if (outcome.code !== Code.Unavailable) return outcome;
      await this.backOff(caller);
    }
  }

  /** Ends every call, those of callers that died unnoticed included. */
  hangUp(): void {
    for (const cancellation of this.serving) cancellation.cancel();
  }

  backOff(caller: Machine): Promise<void> {
    return caller.sleep(this.world.random.between(20, 600));
  }

  call<N extends Name>(
    caller: Machine,
    name: N,
    init: Init<N>,
    onMessage?: (response: Response<N>) => void,
    later?: RequestStream<Request<N>>,
  ): Promise<Outcome<N>> {
    const { world } = this;
    const { random } = world;
    const replica = this.cluster.replicas.length > 0 ? random.pick(this.cluster.replicas) : undefined;
    const request = create(METHODS[name].input, init as never) as Request<N>;
    const cancellation = new Cancellation();
    const latencyMs = world.latencyMs();
    const header = (key: string): string | undefined =>
      key === NAMESPACE_HEADER ? this.namespace : undefined;

    return new Promise((resolve) => {
      let open = true;
      let last: Response<N> | undefined;
      const end = (code?: Code): void => {
        if (!open) return;
        open = false;
        caller.onDeath.delete(sever);
        replica?.machine.onDeath.delete(sever);
        caller.after(latencyMs, () => {
          resolve({ response: code ? undefined : last, code });
        });
      };
      const sever = (): void => {
        end(Code.Unavailable);
        replica?.machine.after(latencyMs, cancellation.cancel.bind(cancellation));
      };
      const send = (response: Response<N>): void => {
        if (open && random.chance(world.weather.lostMessage)) {
          world.trouble("answers lost");
          sever();
        }
        last = response;
        if (open && onMessage) caller.after(latencyMs, onMessage.bind(undefined, response));
      };
      if (!replica) {
        sever();
        return;
      }
      caller.onDeath.add(sever);
      replica.machine.onDeath.add(sever);
      // The caller gives up, at any point of the replica's work.
      if (random.chance(world.weather.lostMessage))
        caller.after(
          world.trouble("calls abandoned", random.pick([10, 1000]) * random.fraction()),
          () => open && sever(),
        );
      const requests = later?.connect((deliver) => open && replica.machine.after(latencyMs, deliver));
      replica.machine.after(latencyMs, () => {
        world.spawn(this.serve(replica, name, request, { header, cancellation, requests }, send).then(end));
      });
    });
  }

  private async serve<N extends Name>(
    { api, machine }: Replica,
    name: N,
    request: Request<N>,
    call: Call,
    send: (response: Response<N>) => void,
  ): Promise<Code | undefined> {
    const route = api.routes.find(({ method }) => method.localName === name);
    if (!route) throw new Error(`no route is named ${name}`);
    const listener = this.auditor.begin(name, request);
    const answer = (message: Message): void => {
      if (!machine.alive) return;
      try {
        listener.answered(message as Response<N>);
      } catch (error) {
        this.world.fail(error);
      }
      send(message as Response<N>);
    };
    this.serving.add(call.cancellation);
    try {
      if (route.kind === "unary") answer(await route.handle(request, call));
      else for await (const message of route.handle(request, call)) answer(message);
      return undefined;
    } catch (error) {
      const { code, rawMessage } = error as ConnectError;
      if (!call.cancellation.cancelled || code !== Code.Unavailable) listener.refused(code, rawMessage);
      return code;
    } finally {
      this.serving.delete(call.cancellation);
    }
  }
}
