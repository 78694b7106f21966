import { truncateSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { makeFolder } from "#test/support/cli.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";

const MIB = 1024 * 1024;
const AGENT = 'agents = [{ id = "cat", kind = "cli", command = "cat" }]';
const folder = makeFolder();
let gateway: TestGateway;

beforeAll(async () => {
  gateway = await startGateway({ config: AGENT });
});
afterAll(() => Promise.all([gateway.stop(), folder.remove()]));

function runWith(bytes: number) {
  folder.write("big.bin", "");
  truncateSync(folder.path("big.bin"), bytes);
  const env = { SALLYPORT_URL: gateway.url, SALLYPORT_TOKEN: gateway.adminToken };
  return folder.run(["run", "cat", "hi", "--file", "big.bin"], { env });
}

test.for([25 * MIB + 1, 26 * MIB, 3000 * MIB])(
  "a file of %i bytes is refused by name, with the limit",
  async (size) => {
    expect(await runWith(size)).toMatchObject({
      code: 2,
      stderr:
        'error: The file "big.bin" is over the limit of 25 MiB (26214400 bytes).\nAn operator can raise `limits.file_bytes`.\n',
    });
  },
);

test("the limit is the gateway's own, and a file of just that size is taken", async () => {
  await gateway.configure(`limits.file_bytes = 1000\n${AGENT}`);
  expect((await runWith(1001)).stderr).toContain('The file "big.bin" is over the limit of 1000 bytes.');
  await gateway.configure(`limits.file_bytes = ${26 * MIB}\n${AGENT}`);
  expect(await gateway.client.upload("big.bin", new Uint8Array(26 * MIB))).toMatchObject({ size: 26 * MIB });
});
