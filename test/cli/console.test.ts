import { afterAll, expect, test } from "vitest";
import { makeFolder } from "#test/support/cli.ts";

const folder = makeFolder();
afterAll(() => folder.remove());

async function signInBy(link: string) {
  const { origin, hash } = new URL(link);
  const body = JSON.stringify({ link: new URLSearchParams(hash.slice(1)).get("link") });
  const headers = { "content-type": "application/json" };
  return (await fetch(`${origin}/console/sign-in`, { method: "POST", headers, body })).status;
}

test("a gateway prints a link that signs in once, and `console` prints another", async () => {
  folder.write("sallyport.toml", "");
  const [, link] = await folder.start(["gateway", "--port", "0"]).prints(/Console: (\S+)\n/);
  expect([await signInBy(link!), await signInBy(link!)]).toEqual([200, 410]);
  expect(await signInBy((await folder.json(["console"])).url)).toBe(200);
});
