/** Each kind of work at ten times its usual size, beside that size. It may cost ten times as much, and no more. */
import assert from "node:assert/strict";
import { catConfig, catThroughApi } from "../cat.ts";
import { CONNECTIONS } from "../load.ts";
import { inTurn, longRounds, MIB, paced, settled, shortRounds, type Side } from "../measure.ts";
import type { Bench, Figure, Result, Row, WithBench } from "../row.ts";
import { type Carrier, downloading, uploading } from "./bytes.ts";
import { SESSION_CONFIG, turnsWith } from "./session.ts";
import { floorOf, webhooksOf, withIdleGateway } from "./webhooks.ts";

type Part = (withBench: WithBench) => Promise<Result | Result[]>;

async function compare(
  rounds: ReturnType<typeof longRounds>,
  usual: number,
  sideAt: (size: number) => Side | Promise<Side>,
): Promise<Result> {
  return { ...(await inTurn(rounds, "ms", await sideAt(10 * usual), await sideAt(usual))), target: { atMost: 10 } };
}

const prompt: Part = (withBench) =>
  withBench({ config: catConfig(1) }, (bench) =>
    compare(shortRounds(bench), 25, (kibibytes) =>
      paced(bench, 1, `a prompt and reply of ${kibibytes} KiB`, () =>
        catThroughApi(bench, "x".repeat(kibibytes * 1024)),
      ),
    ),
  );

async function writeAndRead({ client }: Bench, bytes: number): Promise<void> {
  const { id } = await client.createRun({ agent: "sh", message: `yes a line of the log | head -c ${bytes} >&2` });
  let read = 0;
  for await (const event of client.events(id)) if (event.type === "log") read += event.text.length;
  assert.equal(read, bytes);
}

const transcript: Part = (withBench) =>
  withBench({ config: 'agents = [{ id = "sh", kind = "cli", command = "sh" }]' }, (bench) =>
    compare(longRounds(bench), 1, (mebibytes) =>
      paced(bench, 1, `a transcript of ${mebibytes} MiB, followed live`, () => writeAndRead(bench, mebibytes * MIB)),
    ),
  );

function carried(what: string, carrier: Carrier): Part {
  return (withBench) =>
    carrier(withBench, (bench, move) =>
      compare(longRounds(bench), 100, (mebibytes) => ({
        label: `${mebibytes} MiB ${what}`,
        measure: () => settled(bench, 1).then(() => move(mebibytes)),
      })),
    );
}

const workspace: Part = (withBench) =>
  withBench({ config: SESSION_CONFIG }, (bench) =>
    compare(shortRounds(bench), 50, (mebibytes) => turnsWith(bench, "live", mebibytes)),
  );

/** The time that ten webhooks for each chat would take, worked out from the steady rate of `load`. */
function tenEach(labelPrefix: string, chats: number, load: Side): Side {
  const measure = async (round: number): Promise<number> => (1000 * 10 * chats) / (await load.measure(round));
  return { label: `${labelPrefix}ten webhooks for each of ${chats} chats`, measure };
}

const conversations: Part = (withBench) =>
  withIdleGateway(withBench, async (bench, floorUrl) => {
    const ours = (chats: number): Side => tenEach("", chats, webhooksOf(bench, chats));
    const floor = (chats: number): Side => tenEach("the floor: ", chats, floorOf(floorUrl, chats));
    const [many, usual] = [10 * CONNECTIONS, CONNECTIONS];
    const { others, ...own } = await inTurn(
      longRounds(bench),
      "ms",
      ours(many),
      ours(usual),
      floor(many),
      floor(usual),
    );
    const [manyAtFloor, usualAtFloor] = others as [Figure, Figure];
    return [
      { ...own, target: { atMost: 10 } },
      { ours: manyAtFloor, peer: usualAtFloor },
    ];
  });

const PARTS = [
  prompt,
  transcript,
  carried("downloaded", downloading),
  carried("of artifacts", uploading),
  workspace,
  conversations,
];

export const tenfold: Row = {
  name: "tenfold",
  async run(withBench) {
    const results = [];
    for (const part of PARTS) results.push(await part(withBench));
    return results.flat();
  },
};
