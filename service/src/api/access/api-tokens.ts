import { randomBytes } from "node:crypto";
import type { Role } from "@weir/sdk/proto";
import { invalid, Refusal } from "../../engine/support/errors.js";
import { sha256 } from "../../engine/support/ids.js";
import { Cancellation, type Runtime } from "../../runtime/replica.js";
import { namespaceOf } from "../validate.js";
import { type Caller, EVERY_NAMESPACE } from "./caller.js";

/** A token may span namespaces, so it is stored under none. */
const SHELF = { kind: "token", namespace: "" };
const PREFIX = "weir_";
const ID_LENGTH = 16;
/** Older ones are forgotten, so that rotating tokens never uses up the room for them. */
const REVOKED_KEPT = 1000;

export interface Grant {
  readonly name: string;
  readonly namespaces: readonly string[];
  readonly roles: readonly Role[];
}

/** As JSON, this is the stored format. */
export interface ApiToken extends Grant {
  readonly id: string;
  /** A secret has 256 random bits, so a slow hash would add nothing. */
  readonly secretHash: string;
  readonly createdMs: number;
  readonly revokedMs?: number;
}

export function isApiToken(secret: string): boolean {
  return secret.startsWith(PREFIX);
}

/** A token's namespaces follow the rule of the header that will name them. */
function checkNamespace(namespace: string): void {
  namespaceOf({ header: () => namespace, cancellation: new Cancellation() });
}

/** The API tokens, which every replica holds in memory. */
export class ApiTokens {
  constructor(private readonly runtime: Runtime) {}

  private get byId(): ReadonlyMap<string, ApiToken> {
    return this.runtime.settings.of<ApiToken>(SHELF.kind, SHELF.namespace);
  }

  /** Undefined if this replica knows no token with this secret. */
  callerOf(secret: string): Caller | undefined {
    const token = this.byId.get(secret.slice(PREFIX.length, PREFIX.length + ID_LENGTH));
    if (token?.secretHash !== sha256(secret)) return undefined;
    const { id, name, namespaces, roles } = token;
    return { name, namespaces, roles, tokenId: id, lapsed: () => this.isRevoked(id) };
  }

  isRevoked(id: string): boolean {
    const token = this.byId.get(id);
    return !token || token.revokedMs !== undefined;
  }

  /** Oldest first. */
  async list(): Promise<ApiToken[]> {
    await this.runtime.settings.refresh();
    return [...this.byId.values()].sort((a, b) => a.createdMs - b.createdMs);
  }

  async create({ name, namespaces, roles }: Grant): Promise<{ token: ApiToken; secret: string }> {
    if (/\p{Cc}/u.test(name)) throw invalid("name", "must not contain control characters");
    for (const namespace of namespaces) if (namespace !== EVERY_NAMESPACE) checkNamespace(namespace);
    const id = randomBytes(ID_LENGTH / 2).toString("hex");
    const secret = `${PREFIX}${id}_${randomBytes(32).toString("base64url")}`;
    const token = {
      id,
      name,
      namespaces: [...new Set(namespaces)],
      roles: [...new Set(roles)],
      secretHash: sha256(secret),
      createdMs: this.runtime.context.clock.nowMs(),
    };
    await this.put(id, token);
    return { token, secret };
  }

  /** A token that is not `visible` is answered for like one that does not exist. */
  async revoke(id: string, visible: (token: ApiToken) => boolean = () => true): Promise<ApiToken> {
    const all = await this.list();
    const token = all.find((one) => one.id === id && visible(one));
    // The id is not repeated, in case the secret was sent in its place.
    if (!token) throw new Refusal("not-found", "no token has this id");
    if (token.revokedMs !== undefined) return token;
    const revoked = { ...token, revokedMs: this.runtime.context.clock.nowMs() };
    await this.put(id, revoked);
    const forgotten = all.filter(({ revokedMs }) => revokedMs !== undefined).at(-REVOKED_KEPT);
    if (forgotten) await this.put(forgotten.id, undefined);
    return revoked;
  }

  private put(key: string, value: ApiToken | undefined): Promise<void> {
    return this.runtime.settings.put({ ...SHELF, key, value });
  }
}
