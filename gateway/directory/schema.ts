export const DIRECTORY_MIGRATIONS = [
  `CREATE TABLE configs (version INTEGER PRIMARY KEY, record TEXT NOT NULL, pushed_by TEXT NOT NULL, at INTEGER NOT NULL);
   CREATE TABLE keys (record TEXT NOT NULL);
   CREATE TABLE revision (value INTEGER NOT NULL);
   INSERT INTO revision VALUES (1);`,
];
