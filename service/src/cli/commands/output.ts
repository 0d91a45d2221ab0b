import { type Command, Option } from "commander";
import { addClientCommand } from "./client-command.js";

export function addOutputCommands(program: Command): void {
  addClientCommand(program, {
    name: "stream",
    description: "print the chunks that a run's handlers write, and exit as it ended",
    onRun: true,
    examples: ["--key support:7", '"$run" --json | jq .chunk'],
    action: ({ output }) => output.stream,
  });
  const artifact = program.command("artifact").description("read and write a run's artifacts");
  addClientCommand(artifact, {
    name: "get",
    description: "copy an artifact of the run, or of an ancestor, to standard output",
    onRun: true,
    argument: ["<name>", "as weir status lists it"],
    examples: ["--key release:42 notes.md > notes.md"],
    action: ({ output }) => output.getArtifact,
  });
  addClientCommand(artifact, {
    name: "put",
    description: "store an artifact, in place of any of its name",
    onRun: true,
    argument: ["<name>", "what to call it"],
    options: [
      new Option("--file <path>", "what to store; standard input if unset"),
      new Option("--content-type <type>", 'if unset, "application/octet-stream"'),
    ],
    examples: ["--key release:42 notes.md --file notes.md --content-type text/markdown"],
    action: ({ output }) => output.putArtifact,
  });
}
