import { afterAll, beforeAll, expect, test } from "vitest";
import { startStack, type Stack } from "#test/support/stack.ts";

let stack: Stack;
beforeAll(async () => {
  stack = await startStack({ config: '[[agents]]\nid = "chart"\nrecipe = "csv-chart"' });
}, 600_000);
afterAll(() => stack.stop());

async function chart(content: string | Buffer) {
  const { upload_id } = await stack.client.upload("a.csv", new Uint8Array(Buffer.from(content)));
  return stack.client.createRun({ agent: "chart", message: "", files: [{ upload_id }], wait: true });
}

const CLEAN = "Month,Visits\nMay,1200.5\nJune,-30\n";

test("a table gives the same chart however it was saved", async () => {
  const clean = await chart(CLEAN);
  expect(clean.text).toContain("Visits: lowest -30 (June), highest 1,200.5 (May)");
  expect(clean.artifacts).toMatchObject([{ name: "chart.png", type: "image/png" }]);
  const runs = await Promise.all([
    chart('\ufeffMonth,Visits,\r\nMay,"$1,200.50",\r\n\r\nJune,(30),\r\n,,\r\n'),
    chart("sep=;\rMonth;Visits\rMay;1.200,50 €\rJune;−30"),
    chart("Month\tVisits\n May \t1\u00a0200,5\nJune\t-30"),
    stack.client.createRun({ agent: "chart", message: `\`\`\`csv\n${CLEAN}\`\`\``, wait: true }),
  ]);
  for (const run of runs)
    expect([run.text, run.artifacts[0]?.sha256]).toEqual([clean.text, clean.artifacts[0]!.sha256]);
}, 180_000);

test.for([
  ["a,0\nb,0", "Column 2: lowest 0 (a)"],
  ["Year,n\n2020,5\n2021,\n2022,5\n2023,n/a\n2024,5", "highest 5 (2024)"],
  ["k,*n*\n[a](b),1", String.raw`\*n\*: lowest 1 (\[a\](b))`],
])("%j is drawn", async ([content, text]) => {
  expect(await chart(content!)).toMatchObject({
    text: expect.stringContaining(text!),
    artifacts: [{ name: "chart.png" }],
  });
});

test.for([
  ["hello", "found no table"],
  ["k;n\na;1.200", "decimal mark or a thousands separator"],
  ["k,n\na,1\nb,2\nc,3o", 'Line 4 has "3o"'],
  ["k,n\na,1,200\nb,2", "Line 2 has 3 cells"],
  [Buffer.from("k,n\né,1", "latin1"), "CSV UTF-8"],
  [`k,n\n${"a,1\n".repeat(20_001)}`, "more than 20,000 rows"],
] as const)("bad table %# is answered with its cause", async ([content, cause]) => {
  expect(await chart(content)).toMatchObject({ text: expect.stringContaining(cause), artifacts: [] });
});
