import { createRemoteJWKSet, errors, type JWTPayload, jwtVerify, type JWTVerifyGetKey } from "jose";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import { clip, Refusal } from "../../engine/support/errors.js";
import { type Caller, ROLE_NAMES, unauthenticated } from "./caller.js";

const CACHE_MS = 60_000;
const CACHE_CHARS = 16 * 1024 * 1024;
const CLOCK_TOLERANCE_SECONDS = 2;
const MAX_NAME_LENGTH = 256;

export interface JwtOptions {
  readonly jwksUrl: string;
  readonly issuer: string;
  readonly audience: string;
  readonly namespacesClaim: string;
  readonly rolesClaim: string;
}

/** A claim's words: a list of strings, or one string with spaces, as "scope" has them. */
function wordsOf(claim: unknown): string[] {
  if (typeof claim === "string") return claim.split(" ");
  return Array.isArray(claim) ? claim.filter((word) => typeof word === "string") : [];
}

/** Checks JWTs against the keys that their issuer publishes. */
export class Jwts {
  private readonly published: JWTVerifyGetKey;
  private readonly verified = new LRUCache<string, Caller>({
    ttl: CACHE_MS,
    maxSize: CACHE_CHARS,
    sizeCalculation: (_caller, jwt): number => jwt.length,
  });

  constructor(
    private readonly options: JwtOptions,
    private readonly log: Logger,
  ) {
    this.published = createRemoteJWKSet(new URL(options.jwksUrl));
  }

  /** Undefined unless this JWT was verified a short while ago. */
  callerOf(jwt: string): Caller | undefined {
    return this.verified.get(jwt);
  }

  async verify(jwt: string): Promise<Caller> {
    const claims = await this.claimsOf(jwt);
    if (typeof claims.sub !== "string" || !claims.sub) throw unauthenticated('the JWT needs a "sub" claim');
    const expiresAtMs = ((claims.exp ?? 0) + CLOCK_TOLERANCE_SECONDS) * 1000;
    const caller = {
      name: Buffer.from(clip(claims.sub, MAX_NAME_LENGTH)).toString(),
      namespaces: wordsOf(claims[this.options.namespacesClaim]),
      roles: wordsOf(claims[this.options.rolesClaim]).flatMap((name) => ROLE_NAMES.get(name) ?? []),
      lapsed: (): boolean => Date.now() >= expiresAtMs,
    };
    this.verified.set(jwt, caller);
    return caller;
  }

  private async claimsOf(jwt: string): Promise<JWTPayload> {
    const { issuer, audience } = this.options;
    try {
      const rules = { issuer, audience, requiredClaims: ["exp"], clockTolerance: CLOCK_TOLERANCE_SECONDS };
      return (await jwtVerify(jwt, this.keyFor, rules)).payload;
    } catch (error) {
      if (error instanceof Refusal) throw error;
      throw unauthenticated(`the token is not a valid JWT: ${(error as Error).message}`);
    }
  }

  /** Tells an issuer that does not answer, which a retry may cure, from a JWT that names no key of its. */
  private readonly keyFor: JWTVerifyGetKey = async (header, token) => {
    try {
      return await this.published(header, token);
    } catch (error) {
      const { JWKSNoMatchingKey, JWKSMultipleMatchingKeys, JOSENotSupported } = errors;
      if (
        [JWKSNoMatchingKey, JWKSMultipleMatchingKeys, JOSENotSupported].some((kind) => error instanceof kind)
      )
        throw error;
      this.log.warn({ reason: (error as Error).message }, "the JWKS could not be read");
      throw new Refusal("unavailable", "the keys of the JWT's issuer could not be read; try again");
    }
  };
}
