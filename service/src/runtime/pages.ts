const PAGE_BYTES = 16 * 1024 * 1024;
const FIRST_PAGE = 32;
const LARGEST_PAGE = 512;

/** The size of the next page, given what the last one weighed. */
export function nextPageSize(size: number, bytes: number): number {
  return Math.max(1, Math.min(size * 8, LARGEST_PAGE, Math.floor((size * PAGE_BYTES) / (bytes + 1))));
}

/**
 * Visits items a page at a time, so that many small runs share their reads and writes while a few large ones
 * do not fill the memory. `visit` returns the bytes that it held. A failed visit spoils no other, and is
 * thrown at the end. `bytesEach` is a guess for the first page.
 */
export async function inPages<T>(
  items: readonly T[],
  visit: (item: T, index: number) => Promise<number>,
  bytesEach = PAGE_BYTES / FIRST_PAGE,
): Promise<void> {
  let failure: PromiseRejectedResult | undefined;
  for (let from = 0, size = nextPageSize(LARGEST_PAGE, LARGEST_PAGE * bytesEach); from < items.length;) {
    const page = items.slice(from, from + size);
    let bytes = 0;
    for (const result of await Promise.allSettled(page.map((item, index) => visit(item, from + index)))) {
      if (result.status === "fulfilled") bytes += result.value;
      else failure ??= result;
    }
    from += size;
    size = nextPageSize(size, bytes);
  }
  if (failure) throw failure.reason;
}
