/** The one message that tells how a run ended. */
import { inlineCode } from "../../text.ts";
import type { Context } from "../context.ts";
import type { RunRecord } from "../runs/record.ts";
import { destinationsOf } from "../runs/view.ts";
import { post } from "./post.ts";

function failure({ agent, ending }: RunRecord): string | undefined {
  const error = ending?.error;
  if (!error) return undefined;
  const what = `${inlineCode(agent.id)} ${ending.kept ? "was stopped" : "failed"} (${inlineCode(error.code)}): `;
  return [(error.code === "cancelled" ? "" : what) + error.message, error.hint].filter(Boolean).join("\n\n");
}

/** Ours comes first, since an agent's text could leave a code fence open over it. */
function answerMarkdown(run: RunRecord, text: string): string {
  const rejected = (run.ending?.rejectedArtifacts ?? []).map(({ name, reason }) => `- ${inlineCode(name)}: ${reason}`);
  const sections = [
    ...run.notices,
    failure(run),
    rejected.length > 0 && `These files were not sent:\n${rejected.join("\n")}`,
    text.trim() && text,
  ].filter(Boolean);
  if (sections.length > 0 || run.ending?.artifacts.length) return sections.join("\n\n");
  return `${inlineCode(run.agent.id)} finished with nothing to say.`;
}

export function postAnswer(context: Context, run: RunRecord, text: string): void {
  for (const [slot, to] of destinationsOf(run).entries()) {
    const markdown = "url" in to ? "" : answerMarkdown(run, text);
    post(context, run, { to, role: "answer", slot, files: run.ending?.artifacts ?? [] }, markdown);
  }
}
