export type SqlValue = string | number | null;

/** The SQLite of one object. Rows are always read to their end, so no cursor is open across an `await`. */
export interface Database {
  all<Row>(query: string, ...values: SqlValue[]): Row[];
  first<Row>(query: string, ...values: SqlValue[]): Row | undefined;
  run(query: string, ...values: SqlValue[]): void;
  transaction<Value>(work: () => Value): Value;
}

export function databaseOf(storage: DurableObjectStorage): Database {
  const all = <Row>(query: string, ...values: SqlValue[]): Row[] =>
    storage.sql.exec(query, ...values).toArray() as Row[];
  return {
    all,
    first: <Row>(query: string, ...values: SqlValue[]) => all<Row>(query, ...values)[0],
    run: (query, ...values) => void all(query, ...values),
    transaction: (work) => storage.transactionSync(work),
  };
}

/** Reads records that are kept as JSON, from a query that selects them as `record`. */
export function records<Value>(db: Database, query: string, ...values: SqlValue[]): Value[] {
  return db.all<{ record: string }>(query, ...values).map((row) => JSON.parse(row.record) as Value);
}
