import { expect, test } from "vitest";
import type { FailedDeliveryList } from "#protocol/delivery.ts";
import type { SignedReceipt } from "#protocol/receipt.ts";
import { ADA, useChat } from "./chat.ts";

const { world, room } = useChat(`agents = [{ id = "one", kind = "cli", command = "cat" }]`);

async function failuresIn(group: string) {
  const { deliveries } = await world.gateway.client.request<FailedDeliveryList>("GET", "/api/deliveries");
  return deliveries.filter(({ to }) => to === `telegram:${group}`);
}

async function deliveryState() {
  const path = `/api/runs/${world.runner.jobs.at(-1)!.run_id}/receipt`;
  return (await world.gateway.client.request<SignedReceipt>("GET", path)).receipt.deliveries[0]?.state;
}

test("a refused send is tried again, and later messages keep their order behind it", async () => {
  const { say, message, texts } = room();
  world.telegram.faults.push({ status: 500 }, { status: 429, retryAfter: 1 });
  await say(ADA, "!ping");
  await say(ADA, "x");
  await message(2);
  expect(texts()).toEqual(["pong", "one answers"]);
  await expect.poll(deliveryState).toBe("sent");
});

test("an answer outlasts the platform being down and the gateway restarting", async () => {
  const { say, message, group } = room();
  await say(ADA, "hold on");
  const attempt = await world.runner.attemptFor("hold on");
  await world.telegram.stop();
  await attempt.finish({ text: "at last" });
  await expect.poll(() => world.gateway.logs.join("\n")).toContain("delivery will be tried again");
  await world.gateway.restart();
  await world.telegram.start();
  expect((await message(1)).text).toBe("at last");
  expect(await failuresIn(group)).toEqual([]);
});

test("a send whose outcome is unknown is recorded and not repeated", async () => {
  const { ask, group, texts } = room();
  world.telegram.faults.push("drop");
  await ask(ADA, "x");
  await expect.poll(() => failuresIn(group)).toMatchObject([{ state: "unknown", identity: "ada" }]);
  await ask(ADA, "!ping");
  expect(texts()).toEqual(["one answers", "pong"]);
  expect(await deliveryState()).toBe("unknown");
});

test("a failed send blocks nothing, and is replayed once without running the job again", async () => {
  const { say, ask, group, message } = room();
  world.telegram.faults.push({ status: 403 });
  await say(ADA, "x");
  await expect
    .poll(() => failuresIn(group))
    .toMatchObject([{ state: "failed", reason: expect.stringContaining("blocked") }]);
  expect(await ask(ADA, "!ping")).toBe("pong");
  const jobs = world.runner.jobs.length;
  const [failure] = await failuresIn(group);
  const replay = () => world.gateway.client.request("POST", `/api/deliveries/${failure!.id}/replay`);
  await replay();
  await expect(replay()).rejects.toMatchObject({ code: "not_found" });
  expect((await message(2)).text).toBe("one answers");
  await expect.poll(() => failuresIn(group)).toEqual([]);
  await expect.poll(deliveryState).toBe("sent");
  expect(world.runner.jobs).toHaveLength(jobs);
});
