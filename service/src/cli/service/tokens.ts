import { create } from "@bufbuild/protobuf";
import { CreateTokenRequestSchema } from "@weir/sdk/proto";
import { type ApiToken, ApiTokens } from "../../api/access/api-tokens.js";
import { ROLE_NAMES, roleName } from "../../api/access/caller.js";
import { validate } from "../../api/validate.js";
import { invalid, quote } from "../../engine/support/errors.js";
import { nodeHost, Runtime } from "../../runtime/replica.js";
import { connect, type MongoOptions, openMongoStore } from "../../store/mongo/connect.js";
import { readFormat } from "../../store/mongo/format-record.js";
import { chooseDatabase } from "../database.js";
import { UsageError } from "../exit.js";
import { parseSettings } from "../settings.js";
import { note } from "../terminal/text.js";
import { createNoteLog } from "./log.js";

const CHECK_NAME = "Check WEIR_MONGODB_DATABASE (--mongodb-database), or else the name in the URI.";

export type Given = Record<string, string>;

function readOptions(given: Given): MongoOptions {
  try {
    const { mongodbUri, mongodbDatabase } = parseSettings(given);
    if (!mongodbUri) throw new Error("weir token needs WEIR_MONGODB_URI (--mongodb-uri).");
    return { mongodbUri, database: chooseDatabase(mongodbUri, mongodbDatabase) };
  } catch (cause) {
    throw new UsageError((cause as Error).message, { cause });
  }
}

/** Writes nothing, whereas opening a store creates what is missing. */
async function holdsWeir(options: MongoOptions): Promise<boolean> {
  const database = await connect(options);
  return (await readFormat(database).finally(() => database.db.client.close())) !== undefined;
}

/** The runtime is never started, so it takes on no runs. */
async function withTokens<T>(
  given: Given,
  ifNew: "create" | "refuse",
  use: (tokens: ApiTokens) => Promise<T>,
): Promise<T> {
  const options = readOptions(given);
  const name = quote(options.database);
  const isNew = !(await holdsWeir(options));
  if (isNew && ifNew === "refuse")
    throw new Error(`MongoDB has no Weir database named ${name}. ${CHECK_NAME}`);
  const log = createNoteLog();
  const store = await openMongoStore(options, log);
  if (isNew) note(`Made a new Weir database named ${name}. Did you mean one that exists? ${CHECK_NAME}`);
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
  given: Given,
  name: string,
  namespaces: string[],
  roleNames: string[],
): Promise<void> {
  const roles = roleNames.map((word) => {
    const role = ROLE_NAMES.get(word);
    if (!role) throw invalid("roles", `${quote(word)} is not one of ${[...ROLE_NAMES.keys()].join(", ")}`);
    return role;
  });
  const request = create(CreateTokenRequestSchema, { name, namespaces, roles });
  validate(CreateTokenRequestSchema, request);
  const { secret } = await withTokens(given, "create", (tokens) => tokens.create(request));
  process.stdout.write(`${secret}\n`);
}

export async function listTokens(given: Given): Promise<void> {
  (await withTokens(given, "refuse", (tokens) => tokens.list())).forEach(print);
}

export async function revokeToken(given: Given, id: string): Promise<void> {
  print(await withTokens(given, "refuse", (tokens) => tokens.revoke(id)));
}
