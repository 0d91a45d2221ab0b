import { type Command, Option } from "commander";
import { addClientCommand, type Client, type ClientCommand } from "./client-command.js";

const data = (): Option => new Option("--data <json>", "a JSON object, @file, or @- for standard input");
const id = (): Option =>
  new Option("--id <id>", "makes the command safe to repeat: a run takes each id once");
const gate = (): Option[] => [
  new Option("--visit <id>", "the visit of the gate that is meant, as weir status shows it"),
  new Option("--step <name>", "the gate that is meant; enough for its first visit"),
];

export function addSteerCommands(program: Command): void {
  const add = (name: keyof Client["steer"], spec: Omit<ClientCommand, "name" | "action">): void =>
    addClientCommand(program, {
      ...spec,
      name,
      onRun: true,
      action: ({ steer }) => steer[name],
    });

  add("signal", {
    description: "send a run a signal",
    argument: ["<name>", "the signal's name"],
    options: [data(), id()],
    examples: [`--key release:42 tests_passed --data '{"coverage": 91}'`],
  });
  add("approve", {
    description: "approve the gate that a run is at",
    options: [...gate(), data(), id()],
    examples: ['"$run" --visit 5f0c1e9a7b3d2468', "--key release:42 --step sign_off"],
  });
  add("reject", {
    description: "reject the decision that a run is at",
    options: [...gate(), data(), id()],
    examples: [`--key release:42 --data '{"why": "too late in the week"}'`],
  });
  add("input", {
    description: "answer the input gate that a run is at",
    options: [data().makeOptionMandatory(), ...gate(), id()],
    examples: [`"$run" --data '{"region": "eu"}'`],
  });
  add("cancel", {
    description: "end a run for good",
    options: [
      new Option("--reason <text>", "kept with the run"),
      new Option("--cascade", "its descendants too"),
    ],
    examples: ['--key survey:1 --reason "wrong input" --cascade'],
  });
  add("retry", {
    description: "resume a failed run from the step that failed, or try failed compensations again",
    options: [id()],
    examples: ["--key survey:1"],
  });
  add("pause", { description: "hold a run where it is", examples: ["--key survey:1"] });
  add("resume", { description: "let a paused run go on", examples: ["--key survey:1"] });
  add("budget", {
    description: "change some limits of a live or failed run",
    argument: ["<limit=number...>", "limits by the names that weir status shows"],
    examples: ["--key survey:1 max_cost_units=500 max_tree_runs=50"],
  });
}
