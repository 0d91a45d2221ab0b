import { Plans } from "../../api/plans.js";
import { Refusal } from "../../engine/errors.js";
import type { Plan } from "../../engine/plan.js";
import { EXIT, UsageError } from "../exit.js";
import { note, print } from "../terminal/text.js";
import { DefinitionFile } from "./definition-file.js";
import { readText } from "./text.js";

/** Applies the checks that the service applies to a definition that it is sent. */
export function planOf(file: DefinitionFile): Plan {
  try {
    return new Plans().of(file.definition);
  } catch (cause) {
    throw cause instanceof Refusal ? new UsageError(file.locate(cause.message), { cause }) : cause;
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
      note(`error: ${error.message}`);
      process.exitCode = EXIT.badUsage;
    }
  }
}
