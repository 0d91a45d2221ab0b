import { decodeProtectedHeader, jwtVerify, SignJWT } from "jose";
import { randomBytes } from "node:crypto";
import type { Runtime } from "../../runtime/replica.js";
import { ApiTokens } from "./api-tokens.js";
import { Caller, RunGrant } from "./caller.js";

/** Where the keys that sign them are kept. Replicas that each make a first one at once do no harm. */
const SHELF = { kind: "run token key", namespace: "" };
const PREFIX = "weirrun_";
const ALGORITHM = "HS256";

interface Claims extends RunGrant {
  readonly sub: string;
  readonly namespace: string;
  readonly expiresAtMs: number;
  /** The API token that made it. Revoking that revokes this. */
  readonly makerId?: string | undefined;
}

export function isRunToken(secret: string | undefined): secret is string {
  return secret?.startsWith(PREFIX) ?? false;
}

/** Tokens for one run each. They are signed and not stored, so a service can make one for every page that it serves. */
export class RunTokens {
  constructor(private readonly runtime: Runtime) {}

  private get keys(): ReadonlyMap<string, string> {
    return this.runtime.settings.of<string>(SHELF.kind, SHELF.namespace);
  }

  async create(
    namespace: string,
    grant: RunGrant,
    expiresAtMs: number,
    maker: Caller | undefined,
  ): Promise<string> {
    const [kid, key] = [...this.keys][0] ?? (await this.addKey());
    const claims: Claims = {
      ...grant,
      sub: `run token${maker ? ` of ${maker.name}` : ""}`,
      namespace,
      expiresAtMs,
      makerId: maker?.tokenId,
    };
    return (
      PREFIX +
      (await new SignJWT({ ...claims })
        .setProtectedHeader({ alg: ALGORITHM, kid })
        .sign(Buffer.from(key, "hex")))
    );
  }

  /** Undefined unless a key that this replica knows has signed it. */
  async callerOf(secret: string): Promise<Caller | undefined> {
    const claims = await this.claimsOf(secret.slice(PREFIX.length)).catch(() => undefined);
    if (!claims) return undefined;
    const { sub: name, namespace, runId, rights, expiresAtMs, makerId } = claims;
    const makers = new ApiTokens(this.runtime);
    const lapsed = (): boolean =>
      this.runtime.context.clock.nowMs() >= expiresAtMs ||
      (makerId !== undefined && makers.isRevoked(makerId));
    return { name, namespaces: [namespace], roles: [], run: { runId, rights }, lapsed };
  }

  private async claimsOf(jwt: string): Promise<Claims | undefined> {
    const key = this.keys.get(decodeProtectedHeader(jwt).kid ?? "");
    return key === undefined
      ? undefined
      : (await jwtVerify<Claims>(jwt, Buffer.from(key, "hex"), { algorithms: [ALGORITHM] })).payload;
  }

  private async addKey(): Promise<[string, string]> {
    const [key, value] = [randomBytes(4).toString("hex"), randomBytes(32).toString("hex")];
    await this.runtime.settings.put({ ...SHELF, key, value });
    return [key, value];
  }
}
