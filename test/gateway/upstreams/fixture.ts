import { afterAll, afterEach, beforeAll, beforeEach, expect } from "vitest";
import type { RunRequest } from "#protocol/run.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { KEY, SECRET, type Ending, type FakeUpstream } from "#test/support/upstreams/upstream.ts";

export const ADA_TOKEN = "made-up-token-of-ada";

/** One real gateway for a test file, in front of these fakes. No test may break a fake's rules. */
export function useGateway(fakes: FakeUpstream[], config: () => string) {
  const world = {
    gateway: undefined as unknown as TestGateway,
    get client() {
      return world.gateway.client;
    },
    /** Starts a run, and waits until its turn has reached the upstream's agent. */
    async begin(fake: FakeUpstream, request: RunRequest) {
      const before = fake.turns.length;
      const { id } = await world.client.createRun(request);
      await expect.poll(() => fake.turns.length).toBe(before + 1);
      return { id, turn: fake.turns[before]! };
    },
    /** Waits until the gateway has stored the upstream's word that it took the work. */
    async confirmed(id: string) {
      for await (const event of world.client.events(id))
        if (event.type === "status" && event.message?.includes("has taken the work")) return;
      throw new Error("The run ended without a handle");
    },
    events: (id: string) => Array.fromAsync(world.client.events(id)),
    async endOf(id: string) {
      await world.events(id);
      return world.client.getRun(id);
    },
    async exchange(fake: FakeUpstream, request: RunRequest, ending: Ending) {
      const { id, turn } = await world.begin(fake, request);
      turn.end(ending);
      return { turn, run: await world.endOf(id) };
    },
  };
  beforeAll(async () => {
    await Promise.all(fakes.map((fake) => fake.start()));
    world.gateway = await startGateway({
      config: config(),
      env: { KEY, SECRET, ADA_TOKEN, WRONG: "made-up-wrong-key" },
    });
    for (const fake of fakes) fake.gatewayUrl = world.gateway.url;
  });
  beforeEach(() => fakes.forEach((fake) => fake.reset()));
  afterEach(() => {
    const refusals = fakes.flatMap((fake) => fake.refusals);
    if (refusals.length > 0) throw new Error(`An upstream's rules were broken:\n${refusals.join("\n")}`);
  });
  afterAll(async () => {
    await world.gateway.stop();
    for (const fake of fakes) fake.stop();
  });
  return world;
}
