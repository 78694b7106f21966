/** `sallyport-delegate AGENT`: the `delegate` tool, for a script. The task is read from stdin, so no process list shows it. */
import { text as readText } from "node:stream/consumers";
import { callTool } from "./runner-tools.ts";

async function main([agent, ...rest]: string[]): Promise<void> {
  if (!agent || agent.startsWith("-") || rest.length > 0)
    throw new Error("Usage: echo TASK | sallyport-delegate AGENT");
  const { text, isError } = await callTool("delegate", { tasks: [{ agent, message: await readText(process.stdin) }] });
  if (isError) throw new Error(text);
  console.log(text);
}

main(process.argv.slice(2)).catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
