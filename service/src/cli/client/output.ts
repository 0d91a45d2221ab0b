import { createReadStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { type RunHandle, stringifyJson } from "@weir/sdk";
import { note, print } from "../terminal/text.js";
import { UsageError } from "../exit.js";
import { RETRY_FOR_MS } from "./follow.js";
import { exitAs, type Session } from "./session.js";

/** Asks for the run first, so that a wrong address fails at once and only an outage is waited out. */
async function handleOf(session: Session): Promise<RunHandle> {
  const { id } = await session.getRun();
  return session.connect(RETRY_FOR_MS).run(id);
}

export async function stream(session: Session): Promise<void> {
  for await (const item of (await handleOf(session)).stream()) {
    if (session.flags.json) print(stringifyJson(item));
    else if (item.retracted) note(`Part ${item.part} is retracted.`);
    else print(`${item.part}  ${stringifyJson(item.chunk)}`);
  }
  exitAs(await session.getRun());
}

export async function getArtifact(session: Session): Promise<void> {
  if (process.stdout.isTTY)
    throw new UsageError("an artifact may hold any bytes: redirect it to a file or a pipe");
  const { artifacts } = await handleOf(session);
  await pipeline(artifacts.stream(session.args[0] ?? ""), process.stdout, { end: false });
}

export async function putArtifact(session: Session): Promise<void> {
  const { file, contentType } = session.flags;
  const { artifacts } = await handleOf(session);
  const data = file === undefined ? process.stdin : createReadStream(file);
  const { name, sizeBytes, sha256 } = await artifacts.write(session.args[0] ?? "", data, { contentType });
  session.show(`${name}  ${sizeBytes} bytes`, { name, size_bytes: String(sizeBytes), sha256 });
}
