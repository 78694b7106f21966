import { expect, test } from "vitest";
import { egressConfigSchema } from "#protocol/config/egress.ts";
import { Egress } from "#runner/egress/egress.ts";

async function guideFor(config: object, artifactDir?: string) {
  const egress = new Egress({ env: { REAL: "made-up-value" } });
  return (await egress.plan(egressConfigSchema.parse(config), "/run/test")).guide({ inputDir: "/inputs", artifactDir });
}

test("the guide names the folders, hosts, ports and secrets, and ends with the agent's instructions", async () => {
  const config = {
    network: { allow: ["*.example.com"], allow_private: ["10.0.0.0/8"], unlisted: "ask", forward: { 5432: "db:5432" } },
    secrets: { TOKEN: { from_env: "REAL", hosts: ["a.example.com"] }, PASSWORD: { from_env: "REAL", expose: true } },
    instructions: "Answer in German.\n",
  };
  const guide = await guideFor(config, "/artifacts");
  const facts = ["`/inputs`", "`/artifacts`", "Open hosts: `*.example.com`.", "a person is asked", "`127.0.0.1:5432`"];
  for (const fact of [...facts, "`TOKEN`: for a.example.com", "`PASSWORD`: its variable holds the real value"]) {
    expect(guide).toContain(fact);
  }
  expect(guide).toMatch(/## Instructions\n\nAnswer in German.\n$/);
  expect(guide).not.toContain("made-up-value");
});

test("it leaves out what the agent does not have", async () => {
  const guide = await guideFor({});
  expect(guide).toContain("No host is open.");
  expect(guide).not.toMatch(/Save files|Secrets|Instructions/);
});
