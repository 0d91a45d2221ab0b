import { type Command, Option } from "commander";
import { addClientCommand } from "./client-command.js";

const scope = (): Option[] => [
  new Option("--queue <name>", "the tasks of this queue"),
  new Option("--group <name>", "the tasks with this limit_group"),
  new Option("--value <value>", "within the group, those with this value of its limit_group_key"),
];

export function addAdminCommands(program: Command): void {
  const lists = {
    workflows: "list the registered workflows and their versions",
    queues: "list the handlers that have tasks waiting or workers polling",
    workers: "list the workers that are connected, and how busy they are",
  };
  for (const name of ["workflows", "queues", "workers"] as const) {
    addClientCommand(program, {
      name,
      description: lists[name],
      examples: ["", "--json"],
      action: ({ admin }) => admin[name],
    });
  }

  const limit = program.command("limit").description("manage the limits that all runs share");
  addClientCommand(limit, {
    name: "list",
    description: "list the shared limits and their use",
    examples: [""],
    action: ({ admin }) => admin.listLimits,
  });
  addClientCommand(limit, {
    name: "set",
    description: "create a shared limit, or replace it whole",
    argument: ["<limit=number...>", "max_tasks, max_cost_units or max_tasks_per_second"],
    options: scope(),
    examples: ["--queue gpu max_tasks=4", "--group mail --value acme max_tasks_per_second=0.5"],
    action: ({ admin }) => admin.setLimit,
  });
  addClientCommand(limit, {
    name: "delete",
    description: "remove a shared limit",
    options: scope(),
    examples: ["--queue gpu"],
    action: ({ admin }) => admin.deleteLimit,
  });

  addClientCommand(program, {
    name: "retention",
    description: "show or set how long ended runs are kept",
    argument: ["[keep-for]", 'a duration, or "forever"'],
    examples: ["", "30d", "forever"],
    action: ({ admin }) => admin.retention,
  });
  addClientCommand(program, {
    name: "delete",
    description: "delete an ended run and its history",
    onRun: true,
    examples: ["--key release:42"],
    action: ({ admin }) => admin.deleteRun,
  });
}
