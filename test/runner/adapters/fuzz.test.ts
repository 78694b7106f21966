/** An agent's output is its own to forge. Whatever it prints, its turn ends cleanly and the runner lives. */
import { PassThrough, Readable } from "node:stream";
import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { parseConfig } from "#cli/config/load.ts";
import { SallyportError } from "#protocol/errors.ts";
import { reportSchema } from "#protocol/job.ts";
import type { AgentEvent, AgentProcess } from "#runner/adapters/adapter.ts";
import { adapterFor, type ContainerAgent } from "#runner/adapters/registry.ts";
import { Transcript } from "#runner/attempt/transcript.ts";
import { fuzzing, mutationsOf, withEachPartAs } from "#test/support/mutations.ts";
import { SAMPLE_OUTPUT } from "./samples.ts";

/** It parses, but is too deep for anything that recurses. */
const DEEP = "[".repeat(20_000) + "]".repeat(20_000);

/** Prints one line at a time, so that each answer comes after its request. */
function programPrinting(lines: string[]): AgentProcess {
  async function* print() {
    for (const line of lines) {
      await new Promise(setImmediate);
      yield Buffer.from(`${line}\n`);
    }
  }
  return {
    stdin: new PassThrough().resume(),
    stdout: Readable.from(print(), { objectMode: false }),
    stderr: Readable.from([], { objectMode: false }),
    exit: Promise.resolve({ code: 0, signal: null }),
    signal: () => Promise.resolve(),
  };
}

test.each(Object.keys(SAMPLE_OUTPUT))("%s", async (kind) => {
  for (const level of ["error", "warn"] as const) vi.spyOn(console, level).mockImplementation(() => undefined);
  const more = { acp: `command = "agent"`, acpx: `agent_command = "agent"` }[kind] ?? "";
  const { agents, limits } = parseConfig(`[[agents]]\nid = "a"\nkind = "${kind}"\n${more}`, "sallyport.toml");
  const agent = agents[0] as ContainerAgent;
  const adapter = await adapterFor(agent, "");

  async function turnOn(output: unknown[]) {
    const events: AgentEvent[] = [];
    const transcript = new Transcript(limits, (event) => events.push(event), expect.unreachable);
    const result = await adapter
      .turn({
        agent,
        limits,
        message: "hello",
        files: [],
        env: {},
        sandbox: undefined as never,
        process: programPrinting(
          output.map((line) => JSON.stringify(line)?.replaceAll('"DEEP"', DEEP) ?? "{ not json"),
        ),
        signal: new AbortController().signal,
        emit: (event) => transcript.emit(event),
        ask: () => Promise.resolve({ id: "", allowed: false, reason: "No." }),
      })
      .catch((error: unknown) => {
        if (!(error instanceof SallyportError)) throw error;
        return { text: "" };
      });
    const outcome = { text: result.text, artifacts: [], rejected_artifacts: [] };
    return reportSchema.parse({ seq: 0, events, outcome });
  }

  const whole = await turnOn(SAMPLE_OUTPUT[kind]!);
  expect(whole.outcome?.text, "the sample is understood").toBe("Done.");
  expect(whole.events.map(({ type }) => type)).toEqual(expect.arrayContaining(["tool_call", "usage"]));
  for (const output of withEachPartAs(SAMPLE_OUTPUT[kind]!, "DEEP")) await turnOn(output);
  const damaged = mutationsOf(SAMPLE_OUTPUT[kind]!);
  await fc.assert(
    fc.asyncProperty(damaged, async (output) => {
      await turnOn(output);
    }),
    fuzzing(150),
  );
});
