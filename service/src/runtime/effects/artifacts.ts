import { createHash } from "node:crypto";
import { checkArtifact, requireLease } from "../../engine/commands/write-artifact.js";
import { LeaseRef } from "../../engine/model/attempts.js";
import type { Artifact } from "../../engine/model/output.js";
import { Origin, type Run } from "../../engine/model/run.js";
import { Refusal, quote } from "../../engine/support/errors.js";
import { FileStore } from "../../store/file-store.js";
import { refOf } from "../commit/refs.js";
import { Runs } from "../commit/runs.js";
import { byId, type RunRef, unknownRun } from "../commit/refs.js";
import type { Revision } from "../commit/revision.js";
import { logFailure } from "../support/context.js";
import type { Context } from "../support/context.js";

/** Whose artifacts are meant: a run's, or those of the run whose task holds this lease. */
export interface ArtifactOwner {
  readonly ref: RunRef;
  readonly lease?: LeaseRef | undefined;
}

export type StoredArtifact = Artifact & { readonly timeMs: number };

/** An artifact's bytes go to a new file first, and a commit of its run then names that file. */
export class Artifacts {
  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
  ) {}

  async write(
    owner: ArtifactOwner,
    { name, contentType }: Pick<Artifact, "name" | "contentType">,
    pieces: AsyncIterable<Uint8Array>,
    actor: string | undefined,
  ): Promise<StoredArtifact> {
    const { files, runs } = this;
    const { ref, position } = await this.runOf(owner).then(({ run, position: at }) => ({
      ref: refOf(run),
      position: at,
    }));
    const fileId = `${ref.id ?? ""}:${this.context.host.randomHex(24)}`;
    const hash = createHash("sha256");
    let bytes = 0;
    async function* checked(): AsyncGenerator<Uint8Array> {
      for await (const piece of pieces) {
        // What can no longer be stored is refused before the rest of it is sent.
        checkArtifact((await runs.recall(ref, position)).run, name, (bytes += piece.length), owner.lease);
        hash.update(piece);
        yield piece;
      }
    }
    await files.write(fileId, ref.namespace ?? "", checked());
    const artifact = { name, contentType, fileId, bytes, sha256: hash.digest("hex") };
    try {
      const { revision, answer } = await runs.submit(ref, {
        kind: "writeArtifact",
        artifact,
        lease: owner.lease,
        actor,
      });
      if (answer) await this.discard(answer);
      return { ...artifact, timeMs: revision.timeMs };
    } catch (error) {
      // After any other error the commit may have been made.
      if (error instanceof Refusal && error.kind !== "unavailable") await this.discard(fileId);
      throw error;
    }
  }

  /** The run's own artifact of that name, or else that of its nearest ancestor that has one. */
  async find(owner: ArtifactOwner, name: string): Promise<StoredArtifact> {
    const { run: first } = await this.runOf(owner);
    for (let run: Run | undefined = first; run;) {
      const artifact = run.output.artifacts.get(name);
      if (artifact) return artifact;
      const { namespace, parent }: Origin = run.origin;
      run = parent && (await this.runs.read(byId(namespace, parent.id)))?.run;
    }
    throw new Refusal(
      "not-found",
      `neither run ${first.id} nor an ancestor of it has an artifact ${quote(name)}`,
    );
  }

  read({ fileId }: Artifact): AsyncIterable<Uint8Array> {
    return this.files.read(fileId);
  }

  private get files(): FileStore {
    const { files } = this.context.store;
    if (!files) throw new Error("this store keeps no files");
    return files;
  }

  private async runOf({ ref, lease }: ArtifactOwner): Promise<Revision> {
    const revision = await this.runs.readAsOf(ref, lease?.sequence ?? 0);
    if (!revision) throw unknownRun(ref);
    requireLease(revision.run, lease);
    return revision;
  }

  /** A file that cannot be deleted now goes with its run. */
  private discard(fileId: string): Promise<void> {
    return this.files.delete(fileId).catch(logFailure(this.context, "a file could not be deleted"));
  }
}
