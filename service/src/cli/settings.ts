import { Option, type Command } from "commander";
import { isLoopback, isLoopbackUrl } from "../api/transport/local-only.js";

interface Setting<T> {
  description: string;
  /** As a user would type it. */
  default?: string;
  /** Only `weir dev` has it. */
  devOnly?: true;
  /** Throws what the value should have been. It must not repeat the value, which may hold a password. */
  parse(text: string): T;
}

/** Every setting of the service. `grpcPort` is the flag --grpc-port and the variable WEIR_GRPC_PORT. */
export const SETTINGS = {
  mongodbUri: {
    description: "A MongoDB replica set or sharded cluster, 7.0 or later",
    parse: matching(/^mongodb(\+srv)?:\/\/./, "a URI that starts with mongodb:// or mongodb+srv://"),
  },
  mongodbDatabase: {
    description: "The database; if unset, the one in the URI, or else weir",
    parse: matching(
      /^[^\s/\\."$*<>:|?]{1,63}$/,
      'at most 63 characters, with no space and none of /\\."$*<>:|?',
    ),
  },
  host: {
    description: "The address that both ports listen on; any but loopback needs authentication",
    default: "127.0.0.1",
    parse: matching(
      /^([\w.-]+|[\da-f]*:[\da-f]*:[\da-f:.]*)$/i,
      "a host name or an IP address, without a port",
    ),
  },
  grpcPort: { description: "The gRPC port; 0 picks a free one", default: "7400", parse: port },
  httpPort: {
    description: "The Connect and gRPC-Web port; 0 picks a free one",
    default: "7480",
    parse: port,
  },
  connectionAgeSeconds: {
    description: "After this long a client is asked to connect anew, and so finds new replicas; 0 for never",
    default: "120",
    parse: seconds,
  },
  auth: { description: "Whether every call needs a token: on or off", default: "off", parse: onOrOff },
  jwksUrl: {
    description: "Where the issuer of JWTs publishes its keys; if unset, only API tokens work",
    parse: keysUrl,
  },
  jwtIssuer: { description: "The iss that a JWT must have", parse: String },
  jwtAudience: { description: "The aud that a JWT must have", parse: String },
  jwtNamespacesClaim: {
    description: "The claim that lists a JWT's namespaces",
    default: "weir_namespaces",
    parse: String,
  },
  jwtRolesClaim: { description: "The claim that lists a JWT's roles", default: "weir_roles", parse: String },
  allowedOrigins: {
    description: "The origins of the web pages that may call with a run token, with commas",
    parse: origins,
  },
  tlsCert: {
    description: "A PEM file with the certificate chain; turns TLS on for both ports",
    parse: String,
  },
  tlsKey: { description: "A PEM file with that certificate's private key", parse: String },
  tlsClientCa: {
    description: "A PEM file of authorities; callers must show a certificate from one of them",
    parse: String,
  },
  metrics: { description: "Whether to serve GET /metrics: on or off", default: "on", parse: onOrOff },
  otlpEndpoint: {
    description: "The base URL of an OTLP/HTTP collector; if unset, no spans are made",
    parse: httpUrl,
  },
  logLevel: {
    description: "The least that is logged: debug, info, warn, error or silent",
    default: "info",
    parse: oneOf("debug", "info", "warn", "error", "silent"),
  },
  sweep: {
    description: "Whether to look for work that a crash left undone: on, or off for tests",
    default: "on",
    parse: onOrOff,
  },
  dataDir: {
    description: "Where the local MongoDB keeps its data",
    default: ".weir",
    devOnly: true,
    parse: String,
  },
  mongod: {
    description: "The mongod to run; if unset, the one on the PATH, or else one that Weir fetches",
    devOnly: true,
    parse: String,
  },
} satisfies Record<string, Setting<unknown>>;

type Table = typeof SETTINGS;
export type Settings = {
  [Key in keyof Table]:
    ReturnType<Table[Key]["parse"]> | (Table[Key] extends { default: string } ? never : undefined);
};

/** The table's rows, with the names that users know them by. */
export const DECLARED = Object.entries<Setting<unknown>>(SETTINGS).map(([key, setting]) => {
  const words = key.split(/(?=[A-Z])/);
  return {
    ...setting,
    key,
    flag: `--${words.join("-").toLowerCase()}`,
    variable: `WEIR_${words.join("_").toUpperCase()}`,
  };
});

/** Settings that would do nothing, or less than their user expects, without certain others. */
const NEEDS: Partial<Record<keyof Settings, (keyof Settings)[]>> = {
  jwksUrl: ["auth", "jwtIssuer", "jwtAudience"],
  jwtIssuer: ["jwksUrl"],
  jwtAudience: ["jwksUrl"],
  tlsCert: ["tlsKey"],
  tlsKey: ["tlsCert"],
  tlsClientCa: ["tlsCert"],
};

export function addSettings(command: Command, only?: readonly (keyof Settings)[]): Command {
  for (const setting of DECLARED) {
    if (only && !only.some((key) => key === setting.key)) continue;
    if (setting.devOnly && command.name() !== "dev") continue;
    const option = new Option(`${setting.flag} <value>`, setting.description).env(setting.variable);
    command.addOption(option.default(setting.default, setting.default));
  }
  return command;
}

/** Checks what commander gathered. An empty value counts as unset, as Compose files and shells produce them. */
export function parseSettings(given: Record<string, string | undefined>): Settings {
  const entries = DECLARED.map((setting) => {
    const text = given[setting.key] || setting.default;
    try {
      return [setting.key, text === undefined ? undefined : setting.parse(text)];
    } catch (cause) {
      throw new Error(`${setting.variable} (${setting.flag}) must be ${(cause as Error).message}`, { cause });
    }
  });
  return checkTogether(Object.fromEntries(entries) as Settings);
}

function checkTogether(settings: Settings): Settings {
  for (const { key, variable, flag } of DECLARED) {
    if (!settings[key as keyof Settings]) continue;
    const lacking = NEEDS[key as keyof Settings]?.find((other) => !settings[other]);
    const needed = DECLARED.find((other) => other.key === lacking);
    if (needed)
      throw new Error(`${variable} (${flag}) needs ${needed.variable}${needed.default ? "=on" : ""}`);
  }
  if (!settings.auth && !isLoopback(settings.host)) {
    throw new Error(
      "WEIR_HOST (--host) must be loopback while authentication is off, or anyone who reaches it could read and " +
        "change every run. Set WEIR_AUTH=on, and make a token with weir token create.",
    );
  }
  return settings;
}

function origins(text: string): string[] {
  return text.split(",").map((given) => {
    const url = URL.parse(given.trim());
    if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/` && !url.host.includes("*"))
      return url.origin;
    throw new Error("origins such as https://app.example.com, with commas, and without a path or a wildcard");
  });
}

function matching(pattern: RegExp, expected: string): (text: string) => string {
  return (text) => {
    if (!pattern.test(text)) throw new Error(expected);
    return text;
  };
}

function oneOf(...choices: string[]): (text: string) => string {
  return matching(new RegExp(`^(${choices.join("|")})$`), `one of ${choices.join(", ")}`);
}

function onOrOff(text: string): boolean {
  return oneOf("on", "off")(text) === "on";
}

function httpUrl(text: string): string {
  if (!/^https?:$/.test(URL.parse(text)?.protocol ?? "")) throw new Error("an http:// or https:// URL");
  return text;
}

/** Whoever could change the keys on their way could sign any token. */
function keysUrl(text: string): string {
  const url = new URL(httpUrl(text));
  if (url.protocol === "http:" && !isLoopbackUrl(url))
    throw new Error("an https:// URL, unless it is on loopback");
  return text;
}

function port(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new Error("a port number from 0 to 65535");
  return Number(text);
}

function seconds(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 86_400) throw new Error("a whole number from 0 to 86400");
  return Number(text);
}
