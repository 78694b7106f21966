export type SqlValue = string | number | null;

/** The SQLite of one object. Rows are always read to their end, so no cursor is open across an `await`. */
export interface Database {
  all<Row>(query: string, ...values: SqlValue[]): Row[];
  first<Row>(query: string, ...values: SqlValue[]): Row | undefined;
  /**
   * As `first`, for a query that reads `table` alone, and is repeated for every incoming message. The answer comes from
   * memory until a statement may have changed that table.
   */
  cached<Row>(table: string, query: string, ...values: SqlValue[]): Readonly<Row> | undefined;
  run(query: string, ...values: SqlValue[]): void;
  transaction<Value>(work: () => Value): Value;
}

/**
 * What a `Database` is made of. Nothing else may write to its tables, or cached answers would go stale. After `deleteAll()`,
 * nothing is read until the migrations have made the tables again, which drops their answers.
 */
export type Connection = Pick<Database, "all" | "run" | "transaction">;

const MAX_CACHED_PER_TABLE = 32;

export function databaseOver(connection: Connection): Database {
  /** By table, and then by query and values. */
  const cache = new Map<string, Map<string, unknown>>();
  // No table has a trigger or a foreign key, so a statement changes only those that it names.
  const forgetChangedBy = (query: string): void => {
    for (const table of cache.keys()) if (query.includes(table)) cache.delete(table);
  };
  const all = <Row>(query: string, ...values: SqlValue[]): Row[] => {
    if (!query.startsWith("SELECT")) forgetChangedBy(query);
    return connection.all<Row>(query, ...values);
  };
  return {
    all,
    first: <Row>(query: string, ...values: SqlValue[]) => all<Row>(query, ...values)[0],
    cached<Row>(table: string, query: string, ...values: SqlValue[]) {
      const answers = cache.get(table) ?? new Map<string, unknown>();
      const key = query + JSON.stringify(values);
      if (answers.has(key)) return answers.get(key) as Row | undefined;
      const [row] = all<Row>(query, ...values);
      if (answers.size === MAX_CACHED_PER_TABLE) answers.clear();
      cache.set(table, answers.set(key, row));
      return row;
    },
    run(query, ...values) {
      forgetChangedBy(query);
      connection.run(query, ...values);
    },
    transaction(work) {
      try {
        return connection.transaction(work);
      } catch (error) {
        cache.clear();
        throw error;
      }
    },
  };
}

export function databaseOf(storage: DurableObjectStorage): Database {
  const all = <Row>(query: string, ...values: SqlValue[]): Row[] =>
    storage.sql.exec(query, ...values).toArray() as Row[];
  return databaseOver({ all, run: all, transaction: (work) => storage.transactionSync(work) });
}

/** Reads records that are kept as JSON, from a query that selects them as `record`. */
export function records<Value>(db: Database, query: string, ...values: SqlValue[]): Value[] {
  return db.all<{ record: string }>(query, ...values).map((row) => JSON.parse(row.record) as Value);
}
