#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command, CommanderError } from "commander";
import { Refusal } from "../engine/support/errors.js";
import { addAdminCommands } from "./commands/admin.js";
import { addDefinitionCommands } from "./commands/definitions.js";
import { addDev } from "./commands/dev.js";
import { addHelp } from "./commands/help.js";
import { addInspectCommands } from "./commands/inspect.js";
import { addOutputCommands } from "./commands/output.js";
import { addServe } from "./commands/serve.js";
import { addShard } from "./commands/shard.js";
import { addSteerCommands } from "./commands/steer.js";
import { addToken } from "./commands/token.js";
import { EXIT, UsageError } from "./exit.js";
import { redactCredentials } from "./redact.js";
import { printable } from "./terminal/text.js";

const { version } = JSON.parse(readFileSync(join(__dirname, "../../package.json"), "utf8")) as {
  version: string;
};

const EPILOGUE = `
Examples:
  weir dev
  weir dispatch release.yaml --key release:42 --input '{"build": 42}'
  weir status --key release:42
  weir help approve

Exit codes of the client commands:
  0 done, 1 the call failed, 2 bad usage or a bad file, 3 the run failed, 4 the run was cancelled`;

function writeError(text: string): void {
  process.stderr.write(redactCredentials(text).split("\n").map(printable).join("\n"));
}

function report(error: unknown): void {
  if (error instanceof CommanderError) {
    // Commander has printed its own message, or the help.
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.badUsage;
    return;
  }
  writeError(`error: ${error instanceof Error ? error.message : String(error)}\n`);
  const badUsage = error instanceof UsageError || (error instanceof Refusal && error.kind === "invalid");
  process.exitCode = badUsage ? EXIT.badUsage : EXIT.callFailed;
}

// A reader such as `revision` has seen all that it wants.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
  process.exit();
});

const program = new Command("weir")
  .description("Durable workflows with budgets, idempotent dispatch and dependency waits, on MongoDB")
  .version(version)
  // Some commands have a --version of their own.
  .enablePositionalOptions()
  .configureOutput({ writeErr: writeError })
  .addHelpText("after", EPILOGUE);
addServe(program.commandsGroup("Run the service:"));
addDev(program);
addShard(program);
// Only the commands added from here on inherit this. Those above exit with 1 on any mistake.
program.exitOverride();
addToken(program);
addDefinitionCommands(program.commandsGroup("Definitions:"));
addInspectCommands(program.commandsGroup("See runs:"));
addOutputCommands(program);
addSteerCommands(program.commandsGroup("Steer runs:"));
addAdminCommands(program.commandsGroup("Operate:"));
addHelp(program.commandsGroup("Help:"));

// A command is over when its action is, whatever timers it has left. Pending output is flushed first.
void program
  .parseAsync()
  .catch(report)
  .then(() => process.stdout.write("", () => process.exit()));
