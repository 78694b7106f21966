/** Debian's Chromium and PostgreSQL, added with `apt`, under a coding agent's default limits. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { configOf, type Harness, shell, startHarness } from "#test/runner/harness.ts";

const limits = { memory_mb: 2048, pids: 1024, disk_mb: 1024 };

/** Both are as docs/recipes.md gives them. */
const FRESH = "initdb /tmp/pg && pg_ctl -D /tmp/pg -l /tmp/pg.log start && createdb";
const KEPT = `[ -d ~/pg ] || initdb ~/pg
rm -f ~/pg/postmaster.pid
pg_ctl -D ~/pg -l /tmp/pg.log start`;

let it: Harness;

beforeAll(async () => {
  const postgres = (id: string, setup: string) => shell(id, { limits, apt: ["postgresql"], workspace: { setup } });
  const agents = [
    shell("browser", { limits, timeout_ms: 600_000, apt: ["chromium"] }),
    postgres("fresh", FRESH),
    postgres("kept", KEPT),
  ];
  it = await startHarness(configOf(agents));
}, 900_000);
afterAll(() => it.stop());

/** Serves a page at port 3000 whose body is the URL's query. "slow" keeps Chromium up for its delayed tasks. */
const SERVE = `node -e 'http.createServer(({ url }, response) => setTimeout(() => response
    .setHeader("content-type", "text/html; charset=utf-8").end(decodeURIComponent(url.slice(2))), url == "/?slow" ? 20000 : 0)).listen(3000)' >/dev/null 2>&1 &
  curl -fs --retry 30 --retry-connrefused --retry-delay 1 http://127.0.0.1:3000/`;

test("Chromium takes screenshots of the agent's own server, with text in them, and calls nobody", async () => {
  const shot = (name: string, host: string, body: string) =>
    `chromium --headless --screenshot=/artifacts/${name}.png 'http://${host}:3000/?${encodeURIComponent(body)}'`;
  const page =
    "<h1>High tide</h1><p style=font-family:sans-serif>At noon, café <code>open()</code> ✓ 🌊</p><form><input name=email><input type=password></form>";
  const message = [
    SERVE,
    shot("a", "localhost", page),
    shot("b", "0.0.0.0", page),
    // With no font, or with boxes for letters, these two would be the same picture.
    shot("c", "localhost", "<h1>abc</h1>"),
    shot("d", "localhost", "<h1>cba</h1>"),
    "chromium --headless --dump-dom 'http://localhost:3000/?slow'",
  ].join("\n");
  const run = await it.gateway.run("browser", { message });
  expect(
    run.artifacts.map(({ type }) => type),
    run.said("log"),
  ).toEqual(Array(4).fill("image/png"));
  const [atLocalhost, atAnyAddress, abc, cba] = run.uploads;
  expect([atLocalhost!.equals(atAnyAddress!), abc!.equals(cba!)]).toEqual([true, false]);
  expect(run.sandbox!.hosts).toEqual([]);
});

test("a PostgreSQL that setup started serves the turn, by its socket and by TCP, in UTF-8", async () => {
  const message = `psql -Atc "select upper('café')"; psql -Atc 'show server_encoding' postgresql://localhost/agent`;
  const run = await it.gateway.run("fresh", { message });
  expect(run.text, run.said("log")).toBe("CAFÉ\nUTF8");
});

test("a database in HOME comes back after SIGKILL and a new /tmp, even when its old pid is taken", async () => {
  const message = `set -e; psql -qc 'create table tides as select 12 as hour' postgres
    postmaster=$(head -n 1 ~/pg/postmaster.pid)
    family="$postmaster $(cat /proc/$postmaster/task/*/children)"; kill -KILL $family
    for pid in $family; do while [ -d /proc/$pid ]; do sleep 0.1; done; done
    find /tmp -mindepth 1 -delete; sleep 60 >/dev/null & sed -i "1s/.*/$!/" ~/pg/postmaster.pid
    { ${KEPT}; } >&2
    psql -Atc 'select hour from tides' postgres`;
  const run = await it.gateway.run("kept", { message });
  expect(run.text, run.said("log")).toBe("12");
});
