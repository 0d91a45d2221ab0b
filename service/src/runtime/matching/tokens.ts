import { crc32 } from "node:zlib";
import type { LeaseRef } from "../../engine/model/attempts.js";

export interface Token extends LeaseRef {
  readonly runId: string;
}

const TOKEN = /^([0-9a-f]{40})\.(\d{1,15})\.(\d{1,6})\.[0-9a-f]{4}$/;

/** The check digits keep a token that was mangled on its way from passing for another lease's. */
export function formatToken({ runId, sequence, item }: Token): string {
  const lease = `${runId}.${String(sequence)}.${String(item)}`;
  return `${lease}.${(0x10000 + (crc32(lease) & 0xffff)).toString(16).slice(1)}`;
}

export function parseToken(text: string): Token | undefined {
  const [, runId, sequence, item] = TOKEN.exec(text) ?? [];
  if (runId === undefined) return undefined;
  const token = { runId, sequence: Number(sequence), item: Number(item) };
  return formatToken(token) === text ? token : undefined;
}
