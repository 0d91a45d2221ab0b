import { create } from "@bufbuild/protobuf";
import { CreateTokenRequestSchema } from "@weir/sdk/proto";
import { type ApiToken, ApiTokens } from "../../api/access/api-tokens.js";
import { ROLE_NAMES, roleName } from "../../api/access/caller.js";
import { validate } from "../../api/validate.js";
import { invalid, quote } from "../../engine/errors.js";
import { nodeHost } from "../../runtime/host.js";
import { Runtime } from "../../runtime/runtime.js";
import { openMongoStore } from "../../store/mongo/connect.js";
import { chooseDatabase } from "../database.js";
import type { Settings } from "../settings.js";
import { createLog } from "./log.js";

/** The runtime is never started, so it takes on no runs. */
async function withTokens<T>(
  { mongodbUri, mongodbDatabase }: Settings,
  use: (tokens: ApiTokens) => Promise<T>,
): Promise<T> {
  if (!mongodbUri) throw new Error("weir token needs WEIR_MONGODB_URI (--mongodb-uri).");
  const log = createLog("silent");
  const store = await openMongoStore(
    { mongodbUri, database: chooseDatabase(mongodbUri, mongodbDatabase) },
    log,
  );
  const runtime = new Runtime({ store, host: nodeHost, log, sweep: false });
  try {
    await Promise.all([runtime.context.clock.sync(), runtime.settings.refresh()]);
    return await use(new ApiTokens(runtime));
  } finally {
    await runtime.close();
  }
}

function print({ id, name, namespaces, roles, createdMs, revokedMs }: ApiToken): void {
  const revoked = revokedMs === undefined ? "active" : `revoked ${new Date(revokedMs).toISOString()}`;
  const made = new Date(createdMs).toISOString();
  process.stdout.write(
    `${[id, name, namespaces.join(), roles.map(roleName).join(), made, revoked].join("\t")}\n`,
  );
}

export async function createToken(
  settings: Settings,
  name: string,
  namespaces: string[],
  roleNames: string[],
): Promise<void> {
  const roles = roleNames.map((given) => {
    const role = ROLE_NAMES.get(given);
    if (!role) throw invalid("roles", `${quote(given)} is not one of ${[...ROLE_NAMES.keys()].join(", ")}`);
    return role;
  });
  const request = create(CreateTokenRequestSchema, { name, namespaces, roles });
  validate(CreateTokenRequestSchema, request);
  const { secret } = await withTokens(settings, (tokens) => tokens.create(request));
  process.stdout.write(`${secret}\n`);
}

export async function listTokens(settings: Settings): Promise<void> {
  (await withTokens(settings, (tokens) => tokens.list())).forEach(print);
}

export async function revokeToken(settings: Settings, id: string): Promise<void> {
  print(await withTokens(settings, (tokens) => tokens.revoke(id)));
}
