import { type Duration, durationMs, type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";

export const digits = (amount: number | bigint): string => amount.toLocaleString("en-US");
export const count = (size: number, noun: string): string =>
  `${digits(size)} ${noun}${size === 1 ? "" : "s"}`;
export const msOf = (time: Timestamp | undefined): number => (time ? timestampMs(time) : Date.now());
export const shortId = (id: string): string => (id.length > 12 ? `…${id.slice(-8)}` : id);
export const lengthOf = (duration: Duration | undefined): string => span(duration ? durationMs(duration) : 0);

export function span(ms: number): string {
  if (ms < 1000) return `${Math.max(Math.round(ms), 0)} ms`;
  if (ms < 60_000) return `${Math.floor(ms / 100) / 10} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes}m ${Math.floor(ms / 1000) % 60}s`;
  const hours = Math.floor(minutes / 60);
  return hours < 24 ? `${hours}h ${minutes % 60}m` : `${digits(Math.floor(hours / 24))}d ${hours % 24}h`;
}

/** "taskLeased" becomes "task leased". */
export const words = (name: string): string => name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
