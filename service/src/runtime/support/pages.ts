import type { Entity } from "../../engine/entity.js";
import { Footprint } from "./footprint.js";

const PAGE_BYTES = 16 * 1024 * 1024;
export const FIRST_PAGE = 32;
const LARGEST_PAGE = 512;

/** The size of the next page, given what the last one weighed. */
export function nextPageSize(size: number, bytes: number): number {
  return Math.max(1, Math.min(size * 8, LARGEST_PAGE, Math.floor((size * PAGE_BYTES) / (bytes + 1))));
}

export function pageSizeFor(bytesEach: number): number {
  return nextPageSize(LARGEST_PAGE, LARGEST_PAGE * bytesEach);
}

/**
 * Visits items a page at a time, so that many small runs share their reads and writes while a few large ones
 * do not fill the memory. `visit` returns the run that it held, if any. A failed visit spoils no other, and is
 * thrown at the end. `bytesEach` is a guess for the first page. Returns the memory that all the pages took.
 */
export async function inPages<T>(
  items: readonly T[],
  visit: (item: T, index: number) => Promise<Entity | undefined>,
  bytesEach = PAGE_BYTES / FIRST_PAGE,
): Promise<number> {
  let failure: { error: unknown } | undefined;
  let bytes = 0;
  for (let from = 0, size = pageSizeFor(bytesEach); from < items.length;) {
    const page = new Footprint();
    const visits = items.slice(from, from + size).map((item, index) =>
      visit(item, from + index).then(
        (run) => run && page.set(run),
        (error: unknown) => (failure ??= { error }),
      ),
    );
    await Promise.all(visits);
    from += size;
    bytes += page.bytes;
    size = nextPageSize(size, page.bytes);
  }
  if (failure) throw failure.error;
  return bytes;
}
