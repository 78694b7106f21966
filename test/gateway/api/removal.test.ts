/** What belonged to a removed identity does not come back with its name. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { SallyportClient } from "#client/client.ts";
import type { CreatedToken, IdentityInfo, TokenInfo } from "#protocol/directory.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";

const config = (identity = "") => `
identities = [${identity}]
channels = [{ kind = "mock", token_env = "MOCK" }]
agents = [{ id = "one", kind = "cli", command = "cat" }]`;

let gateway: TestGateway;
const post = <Answer>(path: string, json: object) => gateway.client.request<Answer>("POST", path, { json });

beforeAll(async () => {
  gateway = await startGateway({ config: config(), env: { MOCK: "made-up" } });
});
afterAll(() => gateway.stop());

/** Gives the identity a chat account and a token, and gives a check that both are dead. */
async function equip(id: string) {
  await post("/api/identities", { id, groups: ["old"], aliases: [{ channel: "mock", id }] });
  const { token } = await post<CreatedToken>("/api/tokens", { identity: id });
  const me = () => new SallyportClient({ url: gateway.url, token }).request("GET", "/api/me");
  expect(await me()).toMatchObject({ id });
  return async function expectDead() {
    await expect(me()).rejects.toMatchObject({ code: "unauthorized" });
    const { identities } = await gateway.client.request<{ identities: IdentityInfo[] }>("GET", "/api/identities");
    expect(identities.find((each) => each.id === id)).toMatchObject({ role: "operator", groups: [], aliases: [] });
    const { tokens } = await gateway.client.request<{ tokens: TokenInfo[] }>("GET", "/api/tokens");
    expect(tokens.filter(({ identity }) => identity === id)).toEqual([]);
  };
}

const RETURNS = {
  config: (id: string) => gateway.configure(config(`{ id = "${id}", role = "operator" }`)),
  command: (id: string) => post("/api/identities", { id, role: "operator" }),
};

test.each(["config", "command"] as const)(
  "one that left the config stays dead when its name returns by %s",
  async (how) => {
    await gateway.configure(config(`{ id = "sam-${how}" }`));
    const expectDead = await equip(`sam-${how}`);
    await gateway.configure(config());
    await RETURNS[how](`sam-${how}`);
    await expectDead();
  },
);

test.each(["config", "command"] as const)(
  "one that an operator removed stays dead when it returns by %s",
  async (how) => {
    const expectDead = await equip(`kim-${how}`);
    expect(await gateway.client.request("DELETE", `/api/identities/kim-${how}`)).toMatchObject({ id: `kim-${how}` });
    await RETURNS[how](`kim-${how}`);
    await expectDead();
    expect(JSON.stringify(await gateway.client.request("GET", "/api/audit"))).toContain("identity.removed");
  },
);

test("an identity of the config is removed there, and an unknown one nowhere", async () => {
  await gateway.configure(config(`{ id = "lee" }`));
  await expect(gateway.client.request("DELETE", "/api/identities/lee")).rejects.toThrow("lee is in the config");
  await expect(gateway.client.request("DELETE", "/api/identities/nobody")).rejects.toMatchObject({ code: "not_found" });
});
