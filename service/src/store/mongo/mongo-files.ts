import { GridFSBucket, type ObjectId } from "mongodb";
import { pipeline } from "node:stream/promises";
import { FileStore } from "../file-store.js";
import { Database } from "./database.js";
import { asStoreError } from "./errors.js";

/** The driver types a file's id as an ObjectId, though GridFS takes any. */
function asId(fileId: string): ObjectId {
  return fileId as unknown as ObjectId;
}

export class MongoFiles implements FileStore {
  private readonly bucket: GridFSBucket;

  constructor(private readonly database: Database) {
    this.bucket = new GridFSBucket(database.db, { bucketName: "artifacts" });
  }

  async write(fileId: string, namespace: string, pieces: AsyncIterable<Uint8Array>): Promise<void> {
    const upload = this.bucket.openUploadStream(fileId, { id: asId(fileId), metadata: { ns: namespace } });
    try {
      await pipeline(pieces, upload);
    } catch (error) {
      // What cannot be deleted now goes with the run.
      await this.delete(fileId).catch(() => undefined);
      asStoreError(error);
    }
  }

  async *read(fileId: string): AsyncGenerator<Uint8Array> {
    try {
      yield* this.bucket.openDownloadStream(asId(fileId)) as AsyncIterable<Buffer>;
    } catch (error) {
      asStoreError(error);
    }
  }

  delete(fileId: string): Promise<void> {
    return this.deleteAll([fileId]);
  }

  /** Whole files and the remains of broken uploads alike. */
  deleteOfRuns(runIds: readonly string[]): Promise<void> {
    return this.deleteAll(runIds.map((id) => ({ $gt: id, $lt: `${id};` })));
  }

  private async deleteAll(ids: readonly unknown[]): Promise<void> {
    await this.database.delete(
      "artifacts.files",
      ids.map((_id) => ({ _id })),
    );
    await this.database.delete(
      "artifacts.chunks",
      ids.map((id) => ({ files_id: id })),
    );
  }
}
