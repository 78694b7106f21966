import type { Stack } from "#test/support/stack.ts";

/** A shell as an agent: the message is its script. */
export function shellAgent(id: string, keys = "", kind = "cli") {
  return `[[agents]]\nid = "${id}"\nkind = "${kind}"\ncommand = "sh"\nargs = ["-e"]\nwarm = 0\n${keys}\n`;
}

/** Runs a script, and adds what the sender was told beside the reply. */
export async function turn(stack: Stack, agent: string, message: string, more = {}) {
  const run = await stack.client.createRun({ agent, message, wait: true, ...more });
  const events = [];
  for await (const event of stack.client.events(run.id)) events.push(event);
  const notices = events.flatMap((event) => (event.type === "status" && event.notice ? [event.message] : []));
  return { ...run, events, notices };
}
