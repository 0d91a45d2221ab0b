import { type Command, Option } from "commander";
import { addClientCommand, count, repeatable } from "./client-command.js";

const after = (): Option => count("--after <sequence>", "skip the events up to this one", 0);

export function addInspectCommands(program: Command): void {
  addClientCommand(program, {
    name: "status",
    description: "say what a run is doing or waiting for, and what it has spent",
    onRun: true,
    examples: ["--key release:42", '"$run" --json | jq .state'],
    action: ({ inspect }) => inspect.status,
  });
  addClientCommand(program, {
    name: "list",
    description: "list runs, newest first",
    options: [
      new Option("--workflow <name>", "only of this workflow"),
      repeatable("--status <status>", "only with this status, such as failed or waiting_for_signal"),
      repeatable("--label <name=value>", "only with this label"),
      new Option("--started-by <run>", "only those that this run started"),
      new Option("--compensation-failed", "only those with a compensation that has failed for good"),
      count("--limit <count>", "the most runs to show", 50),
    ],
    examples: ["--status failed,paused --label team=web", "--workflow release --limit 1000 --json"],
    action: ({ inspect }) => inspect.list,
  });
  addClientCommand(program, {
    name: "watch",
    description: "print a run's events as they happen, and exit as it ended",
    onRun: true,
    options: [after()],
    examples: ["--key release:42"],
    action: ({ watch }) => watch,
  });
  addClientCommand(program, {
    name: "history",
    description: "print a run's events so far",
    onRun: true,
    options: [after()],
    examples: ["--key release:42", '"$run" --after 100 --json'],
    action: ({ inspect }) => inspect.history,
  });
  addClientCommand(program, {
    name: "tree",
    description: "show a run and its descendants",
    onRun: true,
    options: [count("--limit <count>", "the most runs to show", 200)],
    examples: ["--key survey:1"],
    action: ({ inspect }) => inspect.tree,
  });
  addClientCommand(program, {
    name: "export",
    description: "print a run's definition, status, state and events as one JSON document",
    onRun: true,
    examples: ["--key release:42 > run.json"],
    action: ({ inspect }) => inspect.exportRun,
  });
}
