import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

const BASE = join(import.meta.dirname, "../../containers/base");
const TAG = readFileSync(join(BASE, "tag"), "utf8").trim();
const output = (command: string, ...args: string[]) => execFileSync(command, args, { encoding: "utf8" }).trim();

test("ensure.sh prints the tag of an image with no entrypoint", () => {
  expect(output("bash", join(BASE, "ensure.sh"))).toBe(TAG);
  expect(JSON.parse(output("docker", "image", "inspect", TAG))[0].Config.Entrypoint ?? []).toEqual([]);
});

test("the user agent can run every tool, with no help from the environment", () => {
  const script = `
    echo "$(id -u):$(id -g):$HOME"
    env -i /usr/local/bin/node -p 'process.versions.node.split(".")[0]'
    npm prefix --global
    { npx --version && git --version && curl --version && apt-get --version; } >/dev/null || echo "a tool is broken"
    test -s /etc/ssl/certs/ca-certificates.crt || echo "no certificates"
    ldd /usr/local/bin/node | grep "not found" || true`;
  const lines = output("docker", "run", "--rm", "--network=none", "--user=agent", TAG, "sh", "-ec", script);
  expect(lines.split("\n")).toEqual(["1000:1000:/home/agent", "24", "/usr/local"]);
});
