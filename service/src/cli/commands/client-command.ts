import { type Command, InvalidArgumentError, Option } from "commander";
import type { Flags } from "../client/flags.js";
import type { Action } from "../client/session.js";
import { UsageError } from "../exit.js";

export type Client = typeof import("../client/index.js");

export interface ClientCommand {
  name: string;
  description: string;
  /** It acts on one run, named by the first argument or by --key. */
  onRun?: true;
  /** Its syntax and description. After a run it must be a required one. */
  argument?: [string, string];
  options?: Option[];
  /** Without "weir" and the command's name. */
  examples: string[];
  action: (client: Client) => Action | Promise<Action>;
}

export const jsonOption = (): Option => new Option("--json", "print JSON, an object a line");

export function repeatable(flags: string, description: string): Option {
  return new Option(flags, `${description}; may be repeated`).argParser(
    (value: string, earlier: string[] | undefined) => [...(earlier ?? []), value],
  );
}

export function count(flags: string, description: string, preset: number): Option {
  return new Option(flags, description).default(preset).argParser((text: string) => {
    if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
    return Number(text);
  });
}

export function addExamples(command: Command, examples: string[]): Command {
  const path = [command.parent?.parent && command.parent.name(), command.name()].filter(Boolean).join(" ");
  const lines = examples.map((example) => `  weir ${path} ${example}`.trimEnd());
  return command.addHelpText("after", `\nExamples:\n${lines.join("\n")}`);
}

function connectionOptions(): Option[] {
  return [
    new Option("--address <host:port>", "the gRPC port; several with commas")
      .env("WEIR_ADDRESS")
      .default("127.0.0.1:7400"),
    new Option("--namespace <name>", 'if unset, "default"').env("WEIR_NAMESPACE"),
    new Option("--token <secret>", "an API token or a JWT").env("WEIR_TOKEN"),
    new Option("--tls", "use TLS, trusting the system's authorities (env: WEIR_TLS=on)"),
    new Option("--tls-ca <file>", "use TLS, trusting the authorities in this PEM file").env("WEIR_TLS_CA"),
    new Option("--client-cert <file>", "use TLS, and show this PEM certificate").env("WEIR_CLIENT_CERT"),
    new Option("--client-key <file>", "that certificate's private key").env("WEIR_CLIENT_KEY"),
  ].map((option) => option.helpGroup("Connection:"));
}

/** Commander cannot check these arguments, since --key moves them all one place forward. */
function takeRunId(args: string[], { key }: Flags, syntax: string | undefined): string | undefined {
  const runId = key === undefined ? args.shift() : undefined;
  if (!runId && !key) throw new UsageError("name a run by its id, or with --key");
  if (syntax && args.length === 0) throw new UsageError(`${syntax} is missing after the run`);
  if (args.length > (syntax ? 1 : 0) && !syntax?.includes("...")) {
    throw new UsageError("name the run by its id or with --key, but not both");
  }
  return runId;
}

export function addClientCommand(parent: Command, spec: ClientCommand): void {
  const command = parent.command(spec.name).description(spec.description);
  const [syntax, about] = spec.argument ?? [];
  if (spec.onRun) {
    command
      .usage(`[options] <run | --key key> ${syntax ?? ""}`.trimEnd())
      .argument("[run]", "the run's id")
      .option("--key <key>", "name the run by its idempotency key");
  }
  if (syntax) command.argument(spec.onRun ? `[${syntax.slice(1, -1)}]` : syntax, about);
  for (const option of [...(spec.options ?? []), jsonOption(), ...connectionOptions()])
    command.addOption(option);
  addExamples(command, spec.examples).action(async () => {
    const [args, flags] = [[...command.args], command.opts<Flags>()];
    const runId = spec.onRun && takeRunId(args, flags, syntax);
    // Loaded on use, so that no other command waits for it, and without the slow ES module loader.
    const client = module.require("../client/index.js") as Client;
    await client.perform(await spec.action(client), args, flags, runId);
  });
}
