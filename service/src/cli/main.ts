#!/usr/bin/env node
import { Command } from "commander";
import { addDev } from "./commands/dev.js";
import { addServe } from "./commands/serve.js";
import { addShard } from "./commands/shard.js";
import { addToken } from "./commands/token.js";
import { redactCredentials } from "./redact.js";

function writeError(text: string): void {
  process.stderr.write(redactCredentials(text));
}

const program = new Command("weir")
  .description("Durable workflows with budgets, idempotent dispatch and dependency waits, on MongoDB")
  .configureOutput({ writeErr: writeError });
addServe(program);
addDev(program);
addShard(program);
addToken(program);

// A command is over when its action is, whatever timers it has left. Pending output is flushed first.
program.parseAsync().then(
  () => process.stdout.write("", () => process.exit()),
  (error: unknown) => {
    writeError(`error: ${error instanceof Error ? error.message : String(error)}\n`);
    process.exit(1);
  },
);
