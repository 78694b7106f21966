import type { ComponentChildren, VNode } from "preact";
import { href, type Route } from "../route.ts";

export interface Column<Row> {
  head: string;
  cell: (row: Row) => ComponentChildren;
  /** `wide` takes the room that is left. On a phone a row is stacked, and a `number` is shown with its head. */
  kind?: "wide" | "number" | "action";
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
}

export function Table<Row extends { id: string }>({ label, columns, rows }: Props<Row>): VNode {
  return (
    <div class="panel">
      <table class="rows" aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ head, kind }) => (
              <th key={head} scope="col" class={kind}>
                {head}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={row.id}>
              {columns.map(({ head, kind, cell }) => (
                <td key={head} class={kind} data-head={head}>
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

export const PAGE_SIZE = 25;

export function Pager({ route: { section, query }, next }: { route: Route; next: string | null }): VNode | null {
  if (!query.cursor && !next) return null;
  return (
    <nav class="pager" aria-label="Pages">
      {query.cursor && (
        <a class="button" href={href(section, { ...query, cursor: undefined })}>
          Newest
        </a>
      )}
      {next && (
        <a class="button" href={href(section, { ...query, cursor: next })} onClick={() => scrollTo(0, 0)}>
          Older
        </a>
      )}
    </nav>
  );
}
