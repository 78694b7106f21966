/** A real runner and real containers behind a link that swallows everything for two minutes, in real time. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import type { NumberedEvent } from "#protocol/events.ts";
import { startCable } from "#test/support/cable.ts";
import { startGateway } from "#test/support/gateway.ts";
import { startService } from "#test/support/http-service.ts";
import { startTestRunner } from "#test/support/runner.ts";

const CUT_MS = 120_000;

test(
  "healthy runs outlive a two-minute cut, and say meanwhile that their runner is silent",
  { timeout: 480_000 },
  async () => {
    // Each agent calls this once, and goes on when it is answered.
    const witness = await startService();
    const gateway = await startGateway({
      config: `
      runner = { concurrency = 3 }
      [[agents]]
      id = "slow"
      kind = "artifact-cli"
      command = "sh"
      args = ["-c", 'task=$(cat); echo before; curl -fsS "$WITNESS/$task"; echo $task > {artifact_dir}/out.txt; echo after']
      timeout_ms = 300000
      brokers.WITNESS = { url = "${witness.url}" }`,
    });
    const { client, config } = gateway;
    const cable = await startCable(gateway.url);
    const runner = await startTestRunner({ config, url: cable.url, token: gateway.runnerToken });
    onTestFinished(async () => {
      cable.cut(0);
      await runner.stop();
      cable.stop();
      witness.stop();
      await gateway.stop();
    });

    /** One stream, held from the run's start to its end. */
    async function start(message: string) {
      const { id } = await client.createRun({ message });
      const events: NumberedEvent[] = [];
      const follow = async () => {
        for await (const event of client.events(id)) events.push(event);
        return client.getRun(id);
      };
      const said = () => events.flatMap((event) => (event.type === "status" && event.message) || []);
      const call = () => witness.requests.find(({ url }) => url === `/${message}`);
      return { id, message, events, said, call, ended: follow() };
    }

    const [during, after] = [await start("ends-during"), await start("ends-after")];
    await expect.poll(() => witness.requests.length).toBe(2);
    for (const { events } of [during, after]) await expect.poll(() => events.map(({ type }) => type)).toContain("text");
    cable.mute();
    const cutIsOver = sleep(CUT_MS);
    during.call()!.response.end();

    const silent = expect.stringContaining("The runner is silent");
    for (const { said } of [during, after]) await expect.poll(said, { timeout: 90_000 }).toEqual([silent]);
    expect(await client.listRunners()).toMatchObject([{ silent: true, active: 2 }]);
    const later = await start("later");
    await expect.poll(later.said).toEqual([expect.stringContaining("No runner is online")]);
    expect(await client.listRunners(), "its free slot was not used").toMatchObject([{ active: 2 }]);

    await gateway.restart();
    await cutIsOver;
    cable.cut(0);
    await expect.poll(after.said).toEqual([silent, "The runner is back."]);
    await expect.poll(later.call).toBeDefined();
    for (const { call } of [after, later]) call()!.response.end();

    for (const { id, message, events, ended } of [during, after, later]) {
      const run = await ended;
      expect(run).toMatchObject({ status: "succeeded", text: "before\nafter", artifacts: [{ name: "out.txt" }] });
      expect(await (await client.download(run.artifacts[0]!)).text()).toBe(`${message}\n`);
      expect(events.map(({ seq }) => seq)).toEqual(events.map((_, index) => index + 1));
      expect(events.map((event) => (event.type === "text" ? event.text : "")).join("")).toBe("before\nafter");
      expect((await client.getReceipt(id)).receipt.attempts).toBe(1);
    }
    expect(witness.requests).toHaveLength(3);
  },
);
