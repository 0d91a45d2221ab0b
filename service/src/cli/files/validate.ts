import { pathToString } from "@bufbuild/protobuf/reflect";
import { createValidator } from "@bufbuild/protovalidate";
import { type Workflow, WorkflowSchema } from "@weir/sdk/proto";
import { checkDefinition } from "../../api/plans.js";
import type { Plan } from "../../engine/model/plan.js";
import { Refusal } from "../../engine/support/errors.js";
import { EXIT, UsageError } from "../exit.js";
import { note, print } from "../terminal/text.js";
import { DefinitionFile, Mistakes, ROOT } from "./definition-file.js";
import { readText } from "./text.js";

const MISTAKES_SHOWN = 50;

/** The service stops at the first field that breaks a rule of the contract. This lists them all. */
function brokenRules(definition: Workflow): string[] {
  const { violations = [] } = createValidator().validate(WorkflowSchema, definition);
  return violations.map(
    ({ field, message }) => `${[ROOT, pathToString(field)].filter(Boolean).join(".")}: ${message}`,
  );
}

/** Applies the checks that the service applies to a definition that it is sent. */
export function planOf(file: DefinitionFile): Plan {
  try {
    return checkDefinition(file.definition);
  } catch (cause) {
    if (!(cause instanceof Refusal)) throw cause;
    const broken = brokenRules(file.definition);
    throw new Mistakes((broken.length > 0 ? broken : [cause.message]).map((refusal) => file.locate(refusal)));
  }
}

/** Goes on after a bad file, so that one pass reports them all. */
export function validateFiles(paths: string[], json = false): void {
  for (const file of paths) {
    try {
      const { name, version, hash } = planOf(new DefinitionFile(file, readText(file)));
      print(
        json
          ? JSON.stringify({ file, name, version, definition_hash: hash })
          : `${hash}  ${name}${version && ` version ${version}`}`,
      );
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      const all = error instanceof Mistakes ? error.all : [error.message];
      for (const mistake of all.slice(0, MISTAKES_SHOWN)) note(`error: ${mistake}`);
      if (all.length > MISTAKES_SHOWN) note(`error: ${file}: and ${all.length - MISTAKES_SHOWN} more`);
      process.exitCode = EXIT.badUsage;
    }
  }
}
