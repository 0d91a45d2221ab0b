import { type Command, Option } from "commander";
import type { Flags } from "../client/flags.js";
import { addClientCommand, addExamples, jsonOption, repeatable } from "./client-command.js";

const FILES = 'YAML or JSON; "-" is standard input';

export function addDefinitionCommands(program: Command): void {
  addExamples(program.command("validate"), ["workflows/*.yaml"])
    .description("check definition files without a service, and print their hashes")
    .argument("<files...>", FILES)
    .addOption(jsonOption())
    .action(async (files: string[], { json }: Flags) => {
      (await import("../files/validate.js")).validateFiles(files, json);
    });
  addClientCommand(program, {
    name: "register",
    description: "store definitions under their names and versions",
    argument: ["<files...>", FILES],
    options: [
      new Option("--default", "make this version the default, even if it is known already"),
      new Option("--no-default", "leave the default as it is, even if this version is new"),
    ],
    examples: ["release.yaml", "release-next.yaml --no-default"],
    action: async ({ definitions }) => (await definitions()).register,
  });
  addClientCommand(program, {
    name: "dispatch",
    description: "start a run of a file or of a registered workflow",
    argument: ["[file]", FILES],
    options: [
      new Option("--workflow <name>", "a registered workflow, in place of a file"),
      new Option("--version <version>", "its version; if unset, the default one"),
      new Option("--input <json>", "the first state: a JSON object, @file, or @- for standard input"),
      new Option("--key <key>", "an idempotency key; if a run holds it, no other is started"),
      new Option("--reject-mismatch", "fail if the key's run has another workflow or input"),
      repeatable("--label <name=value>", "a label to find the run by"),
      repeatable("--budget <limit=number>", "a limit in place of the definition's"),
      new Option("--wait", "wait for the run's end, and exit as it ended"),
    ],
    examples: [
      `release.yaml --input '{"build": 42}' --wait`,
      "--workflow release --key release:42 --input @input.json --budget max_cost_units=500",
    ],
    action: async ({ definitions }) => (await definitions()).dispatch,
  });
}
