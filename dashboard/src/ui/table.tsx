import type { ReactNode } from "react";
import { Empty } from "./parts.js";

export type Column<Row> = [title: string, cell: (row: Row) => ReactNode, className?: string];

interface Props<Row> {
  rows: readonly Row[];
  columns: Column<Row>[];
  /** Keeps the keyboard's focus on its row while rows come and go. */
  keyOf?: (row: Row) => string;
  empty: ReactNode;
}

export function Table<Row>({ rows, columns, keyOf, empty }: Props<Row>): ReactNode {
  if (rows.length === 0) return <Empty>{empty}</Empty>;
  return (
    <div className="scroll">
      <table>
        <thead>
          <tr>
            {columns.map(([title, , className]) => (
              <th key={title} className={className}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={keyOf?.(row) ?? index}>
              {columns.map(([title, cell, className]) => (
                <td key={title} className={className}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
