import { type Runtime, sleep } from "../../runtime/replica.js";
import { ApiTokens, isApiToken } from "./api-tokens.js";
import { bearerOf, type Caller, unauthenticated, withCode } from "./caller.js";
import type { Jwts } from "./jwts.js";
import { isRunToken, RunTokens } from "./run-tokens.js";

/** However many unknown tokens arrive, they cause one read of the database in this time. */
const REREAD_AFTER_MS = 100;

export const LAPSED = "the token has been revoked or has expired";

/** Finds out who is calling. */
export class Authenticator {
  private readonly tokens: ApiTokens;
  private readonly runTokens: RunTokens;
  private nextRead: Promise<void> | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly jwts: Jwts | undefined,
  ) {
    this.tokens = new ApiTokens(runtime);
    this.runTokens = new RunTokens(runtime);
  }

  /** Takes the header "authorization". Throws nothing but ConnectError. */
  async identify(authorization: string | undefined): Promise<Caller> {
    const secret = bearerOf(authorization);
    if (!secret) throw unauthenticated('send a token, as the header "authorization: Bearer <token>"');
    const jwts = isApiToken(secret) || isRunToken(secret) ? undefined : this.jwts;
    let caller = (jwts ?? this.tokens).callerOf(secret);
    try {
      if (isRunToken(secret)) caller = await this.runTokens.callerOf(secret);
      caller ??= await (jwts ? jwts.verify(secret) : this.lookAgain(secret));
    } catch (error) {
      throw withCode(error, this.runtime.context.log);
    }
    if (!caller) throw unauthenticated("the token is not known");
    if (caller.lapsed()) throw unauthenticated(LAPSED);
    return caller;
  }

  /** A token that another replica has only just made must work here too. */
  private async lookAgain(secret: string): Promise<Caller | undefined> {
    if (!isApiToken(secret) && !isRunToken(secret)) return undefined;
    await (this.nextRead ??= sleep(this.runtime.context.host, REREAD_AFTER_MS).then(() => {
      this.nextRead = undefined;
      return this.runtime.settings.refresh();
    }));
    return (isRunToken(secret) ? this.runTokens : this.tokens).callerOf(secret);
  }
}
