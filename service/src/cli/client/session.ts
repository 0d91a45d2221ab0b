import type { DescMessage, JsonObject, MessageShape } from "@bufbuild/protobuf";
import { type ConnectionOptions, Weir, WeirError } from "@weir/sdk";
import { explainRun } from "@weir/sdk/explain";
import * as pb from "@weir/sdk/proto";
import { EXIT, UsageError } from "../exit.js";
import { readText } from "../files/text.js";
import { fieldsOf, runJson } from "../terminal/format.js";
import { note, print, printable, table } from "../terminal/text.js";
import type { Flags } from "./flags.js";

const RETRY_FOR_MS = 1500;
const ATTEMPT_TIMEOUT_MS = 10_000;

export type Action = (session: Session) => Promise<void>;

/** One client command: what it was given, its connection, and how it prints. */
export class Session {
  readonly weir: Weir;

  constructor(
    /** Without the run's id. */
    readonly args: string[],
    readonly flags: Flags,
    private readonly runId?: string,
  ) {
    this.weir = this.connect(RETRY_FOR_MS);
  }

  get run(): pb.GetRunRequest["run"] {
    return this.runId === undefined
      ? { case: "idempotencyKey", value: this.flags.key ?? "" }
      : { case: "runId", value: this.runId };
  }

  connect(retryForMs: number): Weir {
    const { address, namespace, token } = this.flags;
    return new Weir({
      address: address || undefined,
      namespace: namespace || undefined,
      token: token?.trim() || undefined,
      tls: tlsOf(this.flags),
      retryForMs,
      attemptTimeoutMs: ATTEMPT_TIMEOUT_MS,
    });
  }

  async getRun(): Promise<pb.Run> {
    return runOf(await this.weir.call(pb.WorkflowService.method.getRun, { run: this.run }));
  }

  /** Prints the run that a call has changed. */
  showRun(response: { run?: pb.Run }, extra?: JsonObject): void {
    const run = runOf(response);
    print(this.flags.json ? runJson(run, extra) : `${run.id}  ${explainRun(run)}`);
  }

  show(text: string, json: JsonObject): void {
    print(this.flags.json ? JSON.stringify(json) : text);
  }

  showTable<Schema extends DescMessage>(
    schema: Schema,
    items: MessageShape<Schema>[],
    columns: Record<string, (item: MessageShape<Schema>) => string | number | bigint | undefined>,
    toJson = (item: MessageShape<Schema>): string => JSON.stringify(fieldsOf(schema, item)),
  ): void {
    if (this.flags.json) return items.map(toJson).forEach(print);
    if (items.length === 0) return note("None.");
    const rows = items.map((item) => Object.values(columns).map((cell) => String(cell(item) ?? "") || "-"));
    table([Object.keys(columns), ...rows]).forEach(print);
  }
}

export function runOf({ run }: { run?: pb.Run }): pb.Run {
  if (!run) throw new Error("the service's answer holds no run");
  return run;
}

export function exitAs({ status }: pb.Run): void {
  if (status === pb.RunStatus.FAILED) process.exitCode = EXIT.runFailed;
  if (status === pb.RunStatus.CANCELLED) process.exitCode = EXIT.runCancelled;
}

export async function perform(action: Action, args: string[], flags: Flags, runId?: string): Promise<void> {
  try {
    await action(new Session(args, flags, runId));
  } catch (cause) {
    if (!(cause instanceof WeirError)) throw cause;
    const message = printable(plainMessage(cause));
    throw new (cause.code === "invalid_argument" ? UsageError : Error)(message, { cause });
  }
}

function plainMessage({ code, message }: WeirError): string {
  if (code === "unauthenticated") return `${message} (give a token with WEIR_TOKEN or --token)`;
  if (code === "failed_precondition" && message.includes("wait.visit_id"))
    return `${message} ("weir status" prints the command, with --visit)`;
  if (code !== "unavailable" && code !== "deadline_exceeded") return message;
  const [address] = message.split(": ");
  if (message.includes("does not speak gRPC")) {
    return `${address} does not speak gRPC, so it may be Weir's HTTP port. Name the gRPC port with --address.`;
  }
  return message.includes("ECONNREFUSED")
    ? `nothing listens at ${address}. Start Weir with "weir dev", or name its gRPC port with --address.`
    : `Weir did not answer. Check that --address is its gRPC port, and whether it needs --tls. ${message}`;
}

function tlsOf({ tls, tlsCa, clientCert, clientKey }: Flags): ConnectionOptions["tls"] {
  if (!clientCert !== !clientKey) throw new UsageError("--client-cert and --client-key go together");
  const [ca, cert, key] = [tlsCa, clientCert, clientKey].map((path) => (path ? readText(path) : undefined));
  if (ca === "" || cert === "" || key === "") throw new UsageError("a PEM file for TLS is empty");
  if (ca || cert) return { ca, cert, key };
  const setting = process.env.WEIR_TLS || "off";
  if (setting !== "on" && setting !== "off") throw new UsageError("WEIR_TLS must be on or off");
  return tls ?? setting === "on";
}
