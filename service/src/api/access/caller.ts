import { Code, ConnectError } from "@connectrpc/connect";
import { Role, RunRight } from "@weir/sdk/proto";
import type { Log } from "../../runtime/replica.js";
import { toConnectError } from "../errors.js";

export const EVERY_NAMESPACE = "*";

/** The roles by the names that the command line and JWTs use. */
export const ROLE_NAMES: ReadonlyMap<string, Role> = new Map([
  ["read", Role.READ],
  ["dispatch", Role.DISPATCH],
  ["work", Role.WORK],
  ["admin", Role.ADMIN],
]);

/** What a token for one run allows. */
export interface RunGrant {
  readonly runId: string;
  readonly rights: readonly RunRight[];
}

/** Whose token a call carries, and what that allows. */
export interface Caller {
  readonly name: string;
  readonly namespaces: readonly string[];
  readonly roles: readonly Role[];
  /** Set for an API token. */
  readonly tokenId?: string;
  /** Set for a run token, which has no roles. */
  readonly run?: RunGrant;
  /** The token has been revoked, or has expired, since it was checked. */
  lapsed(): boolean;
}

/** The token in the header "authorization". */
export function bearerOf(authorization: string | undefined): string | undefined {
  return authorization && /^Bearer +(\S+)$/i.exec(authorization)?.[1];
}

export function roleName(role: Role): string {
  return Role[role].toLowerCase();
}

export function reaches({ namespaces }: Caller, namespace: string): boolean {
  return namespaces.includes(namespace) || namespaces.includes(EVERY_NAMESPACE);
}

export function unauthenticated(message: string): ConnectError {
  return new ConnectError(message, Code.Unauthenticated);
}

/** Refusals of access have their codes already, and any other error gets its own. */
export function withCode(error: unknown, log: Log): ConnectError {
  return error instanceof ConnectError ? error : toConnectError(error, log);
}

export function denied(message: string): ConnectError {
  return new ConnectError(message, Code.PermissionDenied);
}
