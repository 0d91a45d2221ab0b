export type Command = [program: string, ...args: string[]];

/** A `driver.json`, with its folder's name and its whole environment. README.md describes the keys. */
export interface Language extends Partial<
  Record<"setup" | "generate" | "build" | "lint" | "typecheck" | "test", Command[]>
> {
  name: string;
  env: NodeJS.ProcessEnv;
  generated?: string[];
  run?: Record<string, Command>;
  quickStart?: { page: string; fence: string; file: string; run: Command; prints: string };
}

export function findLanguages(only?: string[]): Language[];
