import { destination, pino, type Logger } from "pino";
import { PinoPretty } from "pino-pretty";
import { redactCredentials } from "../redact.js";

/** Logs to stdout: a JSON object a line, or else text for a person. */
export function createLog(level: string, forPerson = false): Logger {
  const stream = forPerson
    ? PinoPretty({ sync: true, singleLine: true, ignore: "pid,hostname", translateTime: "SYS:HH:MM:ss" })
    : destination({ sync: true });
  return pino({ level, hooks: { streamWrite: redactCredentials } }, stream);
}

/** Logs text to stderr, for a command whose stdout a script reads. */
export function createNoteLog(): Logger {
  const stream = PinoPretty({ sync: true, singleLine: true, ignore: "pid,hostname,time", destination: 2 });
  return pino({ hooks: { streamWrite: redactCredentials } }, stream);
}
