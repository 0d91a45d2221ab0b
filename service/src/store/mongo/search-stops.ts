const DIGITS = Array.from({ length: 16 }, (_, digit) => digit.toString(16));

/**
 * Documents that stay in `waits` and match no run. A search of an index goes on to the next entry that exists, over
 * all that were deleted in the last five minutes. With few waits open, that would be most of the index, at the end of
 * every run. Their entries are spread evenly over both indexes, on each shard too.
 */
export const SEARCH_STOPS: readonly { _id: string; dependencies: string[] }[] = DIGITS.flatMap((high) =>
  DIGITS.map((low) => ({ _id: high + low, dependencies: DIGITS.map((first) => first + low + high) })),
);
