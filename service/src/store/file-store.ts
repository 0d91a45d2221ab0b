/** The bytes of artifacts. A file never changes, and its id is its run's, a colon and a random part. */
export interface FileStore {
  /** Stores the file whole, or throws and leaves nothing that can be read. What `pieces` throws passes through. */
  write(fileId: string, namespace: string, pieces: AsyncIterable<Uint8Array>): Promise<void>;
  /** Throws StoreError if the file is gone. */
  read(fileId: string): AsyncIterable<Uint8Array>;
  delete(fileId: string): Promise<void>;
}
