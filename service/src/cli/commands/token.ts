import type { Command } from "commander";
import type { Given } from "../service/tokens.js";
import { addSettings } from "../settings.js";

const load = (): Promise<typeof import("../service/tokens.js")> => import("../service/tokens.js");

export function addToken(program: Command): void {
  const token = program.command("token").description("manage API tokens, straight in MongoDB");
  const command = (name: string): Command =>
    addSettings(token.command(name), ["mongodbUri", "mongodbDatabase"]);

  command("create")
    .description("make a token, and print its secret, which cannot be shown again")
    .argument("<name>", "what events record as their actor")
    .requiredOption("--namespaces <list>", "with commas; '*' stands for all")
    .requiredOption("--roles <list>", "with commas: read, dispatch, work or admin")
    .action(async (name: string, given: Given & { namespaces: string; roles: string }) => {
      const [namespaces, roles] = [given.namespaces.split(","), given.roles.split(",")];
      await (await load()).createToken(given, name, namespaces, roles);
    });
  command("list")
    .description("print a line for each token: id, name, namespaces, roles, and when it was made and revoked")
    .action(async (given: Given) => (await load()).listTokens(given));
  command("revoke")
    .description("have every replica refuse a token")
    .argument("<id>", "as weir token list prints it")
    .action(async (id: string, given: Given) => (await load()).revokeToken(given, id));
}
