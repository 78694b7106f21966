/** An agent's own server answers under every name that it may print, though its clients are set to use a proxy. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { fakeInternet, webServer } from "../egress/servers.ts";
import { configOf, type Harness, shell, startHarness } from "../harness.ts";

const SERVE = `node -e 'http.createServer((_, response) => response.end("own")).listen(3000)' >/dev/null 2>&1 &
  curl -fs --retry 30 --retry-connrefused --retry-delay 1 -o /dev/null http://127.0.0.1:3000/`;

const GO = `package main
import ("io"; "net/http"; "os")
func main() { answer, err := http.Get(os.Args[1]); if err != nil { panic(err) }; io.Copy(os.Stdout, answer.Body) }`;

const CLIENTS = {
  curl: "curl -sSg",
  fetch: `node --no-warnings -e 'process.stdout.write(await (await fetch(process.argv[1])).text())'`,
  "node:http": `node --no-warnings -e 'http.get(process.argv[1], (answer) => answer.pipe(process.stdout))'`,
  urllib: `python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode(), end="")'`,
  requests: `v/bin/python -c 'import sys; from pip._vendor import requests; print(requests.get(sys.argv[1]).text, end="")'`,
  go: "./get",
};

const outside = await webServer((_seen, response) => response.end("outside"));
let it: Harness;

beforeAll(async () => {
  const agents = [
    shell("plain", { apt: ["python3-venv", "golang-go"], limits: { memory_mb: 1024 } }),
    shell("allowing", { network: { allow: ["127.0.0.2:3000", "[::1]:3000", "api.sandbox:3000"] } }),
  ];
  it = await startHarness(configOf(agents), { network: fakeInternet({ 3000: outside }).network });
}, 900_000);
afterAll(() => it.stop());

test("curl, Node, Python and Go reach it, and the proxy sees nothing", async () => {
  const hosts = ["localhost", "0.0.0.0", "127.0.0.2", "127.0.1.1", "$(uname -n)"];
  const lines = Object.entries(CLIENTS).map(
    ([name, command]) =>
      `printf ${name}; for host in ${hosts.join(" ")}; do printf ' '; ${command} http://$host:3000/; done; echo`,
  );
  // Older engines give a container no IPv6 at all, so of ::1 it can only be shown that the proxy is not asked.
  // fetch and urllib would need it in NO_PROXY with brackets, which other clients refuse.
  const { fetch: _fetch, urllib: _urllib, ...others } = CLIENTS;
  lines.push(...Object.values(others).map((command) => `${command} http://[::1]:3000/ >&2 || true`));
  const message = `set -f; ${SERVE}\necho '${GO}' > get.go; go build get.go; python3 -m venv v\n${lines.join("\n")}`;
  const run = await it.gateway.run("plain", { message });
  const expected = Object.keys(CLIENTS).map((name) => `${name}${" own".repeat(hosts.length)}`);
  expect(run.text, run.said("log")).toBe(expected.join("\n"));
  expect(run.sandbox!.hosts).toEqual([]);
});

test("a like name that network.allow lists still leads out of the container", async () => {
  const urls = ["127.0.0.2", "[::1]", "api.sandbox", "0.0.0.0"].map((host) => `http://${host}:3000/`);
  const run = await it.gateway.run("allowing", { message: `set -f; ${SERVE}\ncurl -sSg -w ' ' ${urls.join(" ")}` });
  expect(run.text, run.said("log")).toBe("outside outside outside own");
});
