/** Stands for the values that found no room. No namespace can have this name. */
export const OTHER = "(other)";

/** Lets the first values of a label through, so that callers cannot make series without end. */
export function boundedLabel(most: number): (value: string) => string {
  const seen = new Set<string>();
  return (value) => {
    if (seen.size < most) seen.add(value);
    return seen.has(value) ? value : OTHER;
  };
}
