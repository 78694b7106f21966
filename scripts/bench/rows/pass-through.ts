/** Chat completions a second through a gateway to a model that answers at once. Ours also records each as a run. */
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { install, type Installable } from "#test/support/install.ts";
import { type Load, underLoad } from "../load.ts";
import { inTurn, longRounds } from "../measure.ts";
import { withFloorWorker } from "../peers/floors.ts";
import { withLauncher } from "../peers/program.ts";
import type { Bench, Result, Row } from "../row.ts";

const PORTKEY: Installable = { from: "npm", packages: ["@portkey-ai/gateway@1.15.2"], bin: "gateway" };
/** The row has a network to itself, so any port is free. */
const PORTKEY_URL = "http://127.0.0.1:8788";

const ANSWER = "An answer from the model.";
const COMPLETION = JSON.stringify({
  id: "chatcmpl-1",
  object: "chat.completion",
  created: 1,
  model: "model",
  choices: [{ index: 0, message: { role: "assistant", content: ANSWER }, finish_reason: "stop" }],
  usage: { prompt_tokens: 10, completion_tokens: 6, total_tokens: 16 },
});

function completions(origin: string, headers: Load["headers"]): Load {
  const body = (count: number): object => ({
    model: "model",
    messages: [{ role: "user", content: `message ${count}` }],
  });
  return { url: `${origin}/v1/chat/completions`, headers, body, expected: ANSWER };
}

async function measure(bench: Bench, endpoint: string, floorUrl: string): Promise<Result[]> {
  const ours = underLoad(
    "openai-compat, no session",
    completions(bench.url, { authorization: `Bearer ${bench.token}` }),
  );
  const route = { authorization: "Bearer made-up", "x-portkey-provider": "openai", "x-portkey-custom-host": endpoint };
  const peer = underLoad("Portkey's gateway", completions(PORTKEY_URL, route));
  const bare = { ...completions("", {}), url: `${floorUrl}pass?to=${endpoint}` };
  const floor = underLoad("the floor: a bare Worker that passes it on", bare);
  return withLauncher(await install(PORTKEY), { NODE_ENV: "production" }, (launch) =>
    launch(["--headless", `--port=${new URL(PORTKEY_URL).port}`], async (portkey) => {
      portkey.stdout.resume();
      while (portkey.exitCode === null && !(await fetch(PORTKEY_URL).catch(() => undefined))) await sleep(100);
      return [{ ...(await inTurn(longRounds(bench), "a second", ours, peer, floor)), target: { atLeast: 1.5 } }];
    }),
  );
}

export const passThrough: Row = {
  name: "openai-compat",
  install: () => install(PORTKEY),
  async run(withBench) {
    const model = createServer((request, response) => {
      request.resume().on("end", () => response.setHeader("content-type", "application/json").end(COMPLETION));
    });
    await once(model.listen(0, "127.0.0.1"), "listening");
    const endpoint = `http://127.0.0.1:${(model.address() as AddressInfo).port}/v1`;
    const config = `agents = [{ id = "model", kind = "openai-compat", endpoint = "${endpoint}", api_key_env = "KEY" }]`;
    try {
      return await withBench({ config, env: { KEY: "made-up" }, command: "gateway" }, (bench) =>
        withFloorWorker((floorUrl) => measure(bench, endpoint, floorUrl)),
      );
    } finally {
      model.close().closeAllConnections();
    }
  },
};
