import { WeirError } from "@weir/sdk";
import * as pb from "@weir/sdk/proto";
import { UsageError } from "../exit.js";
import { DefinitionFile } from "../files/definition-file.js";
import { jsonArgument, readText } from "../files/text.js";
import { fromPairs, splitPair } from "../files/values.js";
import { statusLines } from "../terminal/format.js";
import { note, print } from "../terminal/text.js";
import { follow } from "./follow.js";
import { runOf, type Session } from "./session.js";

const methods = pb.WorkflowService.method;

/** The service checks the definition, and the file knows on which line the field at fault is. */
function located(file: DefinitionFile | undefined): (error: unknown) => never {
  return (error) => {
    throw file && error instanceof WeirError ? new WeirError(error.code, file.locate(error.message)) : error;
  };
}

export async function register(session: Session): Promise<void> {
  const files = session.args.map((path) => new DefinitionFile(path, readText(path)));
  for (const file of files) {
    const { name, version } = file.definition;
    const request = { definition: file.definition, makeDefault: session.flags.default };
    const { definitionHash } = await session.weir
      .call(methods.registerWorkflow, request)
      .catch(located(file));
    const text = `${definitionHash}  ${name}${version && ` version ${version}`}`;
    session.show(text, { name, version, definition_hash: definitionHash });
  }
}

export async function dispatch(session: Session): Promise<void> {
  const { weir, flags, args } = session;
  const [path] = args;
  if (!path === !flags.workflow) throw new UsageError("give either a definition file or --workflow");
  if (path && flags.version) throw new UsageError("--version needs --workflow");
  // An unset shell variable must not turn an idempotent dispatch into one that starts a run each time.
  if (flags.key === "") throw new UsageError("--key must not be empty");
  const file = path ? new DefinitionFile(path, readText(path)) : undefined;
  const response = await weir
    .call(
      methods.dispatch,
      {
        target: file
          ? { case: "definition", value: file.definition }
          : { case: "workflow", value: { name: flags.workflow, version: flags.version } },
        initialState: { case: "inputJson", value: jsonArgument(flags.input) },
        idempotencyKey: flags.key,
        rejectMismatch: flags.rejectMismatch,
        labels: Object.fromEntries((flags.label ?? []).map(splitPair)),
        budget: flags.budget && fromPairs(pb.BudgetSchema, flags.budget),
      },
      // Without a key, a repeat after a lost answer would start a second run.
      { retry: Boolean(flags.key) },
    )
    .catch(located(file));
  const { created, mismatch } = response;
  if (!created) note(`A run already holds this key${mismatch ? ", with another workflow or input" : ""}.`);
  if (!flags.wait) return session.showRun(response, { created, mismatch });

  note(`Waiting for the run ${runOf(response).id}. It goes on if you stop waiting.`);
  const run = await follow(session, runOf(response), false);
  if (flags.json) session.showRun({ run }, { created, mismatch });
  else statusLines(run).forEach(print);
}
