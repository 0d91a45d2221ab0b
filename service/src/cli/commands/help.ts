import type { Command } from "commander";
import { UsageError } from "../exit.js";

/** Commander's own help command reads only the first name. */
export function addHelp(program: Command): void {
  program
    .command("help")
    .description("show a command's flags and examples")
    .argument("[command...]", 'such as "status" or "limit set"')
    .action((names: string[]) => {
      let command = program;
      for (const name of names) {
        const next = command.commands.find((candidate) => candidate.name() === name);
        if (!next) throw new UsageError(`there is no command "weir ${names.join(" ")}"`);
        command = next;
      }
      command.outputHelp();
    });
}
