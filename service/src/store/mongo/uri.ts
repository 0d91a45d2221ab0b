import type { MongoClientOptions } from "mongodb";
import { ConnectionString } from "mongodb-connection-string-url";
import { quote } from "../../engine/support/errors.js";

/** What Weir uses where the URI says nothing. */
const DEFAULTS = {
  appName: "weir",
  // By default, the driver would wait for a frozen server for ever.
  serverSelectionTimeoutMS: 5000,
  connectTimeoutMS: 5000,
  heartbeatFrequencyMS: 2000,
  socketTimeoutMS: 20_000,
  waitQueueTimeoutMS: 5000,
  wtimeoutMS: 10_000,
  // Room for every WatchRuns stream, each of which holds a connection, and for all else.
  maxPoolSize: 300,
} as const;

interface Rule {
  readonly names: readonly string[];
  readonly allows?: (value: string) => boolean;
  readonly reason: string;
}

/** Zero means no limit. */
function atLeast(least: number): Rule["allows"] {
  return (value) => Number(value) === 0 || Number(value) >= least;
}

/** The options that Weir cannot work with, or only with some values. The driver gets all the others as they are. */
const RULES: readonly Rule[] = [
  {
    names: ["readPreference"],
    allows: (value) => value === "primary",
    reason: "only primary is allowed, since a secondary may lack a commit that was acknowledged",
  },
  { names: ["readPreferenceTags"], reason: "tags choose among secondaries, and Weir reads from the primary" },
  {
    names: ["readConcernLevel"],
    allows: (value) => value === "majority",
    reason:
      "only majority is allowed, since change streams need it and nothing that Weir shows may be rolled back",
  },
  {
    names: ["w"],
    allows: (value) => value === "majority",
    reason: "only majority is allowed, since an acknowledged write must survive a failover",
  },
  {
    names: ["journal", "j", "fsync"],
    allows: (value) => value === "true",
    reason: "only true is allowed, since an acknowledged write must be on disk",
  },
  { names: ["readConcern", "writeConcern"], reason: "Weir reads and writes with a majority" },
  { names: ["timeoutMS"], reason: "it would cut off change streams; use socketTimeoutMS or wtimeoutMS" },
  {
    names: ["socketTimeoutMS"],
    allows: atLeast(3000),
    reason: "it must be 0 or at least 3000, since a change stream waits 2 s for each answer",
  },
  {
    names: ["maxPoolSize"],
    allows: atLeast(5),
    reason: "it must be 0 or at least 5, since change streams keep connections to themselves",
  },
  { names: ["dbName"], reason: "the database is named by the URI's path or by WEIR_MONGODB_DATABASE" },
  {
    names: [
      ...[
        "raw",
        "fieldsAsRaw",
        "promoteBuffers",
        "promoteLongs",
        "promoteValues",
        "useBigInt64",
        "bsonRegExp",
      ],
      ...["ignoreUndefined", "serializeFunctions", "checkKeys", "pkFactory", "autoEncryption"],
    ],
    reason: "it changes how documents are encoded, which Weir's stored format settles",
  },
];

function refusal(name: string, reason: string): Error {
  return new Error(`WEIR_MONGODB_URI (--mongodb-uri) has the option ${name}, which Weir refuses: ${reason}`);
}

/** The URI and the options to give the driver. It throws for an option that Weir would have to override. */
export function clientSettings(mongodbUri: string): { uri: string; options: MongoClientOptions } {
  const url = new ConnectionString(mongodbUri);
  // These ignore the case of a name, as the driver does.
  const given = url.searchParams;
  for (const { names, allows, reason } of RULES) {
    const refused = names.find((name) => given.getAll(name).some((value) => !allows?.(value)));
    if (refused) throw refusal(refused, reason);
  }
  const defaults = Object.entries(DEFAULTS).filter(
    ([name]) => !given.has(name) && !(name === "wtimeoutMS" && given.has("wtimeout")),
  );
  // The primary is never stale, so any such bound is met. The driver would refuse to have both.
  given.delete("maxStalenessSeconds");
  return { uri: url.toString(), options: { ...Object.fromEntries(defaults), ignoreUndefined: true } };
}

/**
 * The driver gives only the position of an option that it does not know, since one without a value may be part of a
 * secret. This names any other.
 */
export function nameUnknownOption(error: unknown, uri: string): unknown {
  const position = /unsupported options, at position: (\d+)/.exec(String(error))?.[1];
  const [name, value] = [...new ConnectionString(uri).searchParams][Number(position) - 1] ?? [];
  return name && value ? refusal(quote(name), "MongoDB's driver does not know it") : error;
}
