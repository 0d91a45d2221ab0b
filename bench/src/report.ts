export interface Report {
  markdown: string;
  measurements: object[];
  failures: string[];
}

/** The nearest rank. NaN if there are no values. */
export function percentile(values: readonly number[], fraction: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(fraction * values.length) - 1] ?? NaN;
}

export function median(values: readonly number[]): number {
  const upper = -percentile(
    values.map((value) => -value),
    0.5,
  );
  return (percentile(values, 0.5) + upper) / 2;
}

/** Three significant digits, and nothing for what was not measured. */
export function figure(value: number | undefined): string {
  if (value === undefined || !Number.isFinite(value)) return "";
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}

export function verdict(value: number, relation: "≥" | "≤", bound: number): string {
  const target = `${relation} ${bound}`;
  if (!Number.isFinite(value)) return target;
  return `${target}: ${(relation === "≥" ? value >= bound : value <= bound) ? "met" : "MISSED"}`;
}

export function table(header: string[], rows: string[][]): string {
  const widths = header.map((title, at) =>
    Math.max(3, title.length, ...rows.map((row) => row[at]?.length ?? 0)),
  );
  return [header, widths.map((width) => "-".repeat(width)), ...rows]
    .map((row) => `| ${widths.map((width, at) => (row[at] ?? "").padEnd(width)).join(" | ")} |`)
    .join("\n");
}
