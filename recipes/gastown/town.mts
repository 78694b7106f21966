// The submit, status and cancel commands. They reach the town through bridge.mts.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";

interface Bead {
  id: string;
  status: string;
  assignee?: string;
  close_reason?: string;
  notes?: string;
}

const { GASTOWN_URL, GASTOWN_TARGETS = "", SALLYPORT_HANDLE: handle = "", SALLYPORT_ARTIFACT_DIR = "" } = process.env;
const targets = GASTOWN_TARGETS.split(/[\s,]+/).filter(Boolean);
const choices = `Targets: ${targets.join(", ")}. The first is the default. For another, begin with "target: NAME".`;

async function call(method: string, path: string, body?: object): Promise<Bead> {
  const response = await fetch(`${GASTOWN_URL}${path}`, { method, body: body && JSON.stringify(body) });
  if (!response.ok) throw new Error(`The town answered ${response.status}: ${await response.text()}`);
  return (await response.json()) as Bead;
}

async function submit(): Promise<object> {
  const message = (await text(process.stdin)).trim();
  if (message.toLowerCase() === "targets") return { state: "succeeded", text: choices };
  const [prefix = "", named = targets[0]] = /^target *[:=]\s*(\S+)\s*/i.exec(message) ?? [];
  const target = targets.find((each) => each.toLowerCase() === named?.toLowerCase());
  const task = message.slice(prefix.length);
  if (!target) return { state: "failed", text: `That target is not allowed. ${choices}` };
  if (!task) return { state: "failed", text: "The message holds no task." };
  const { id } = await call("POST", "/work", { target, task });
  return { handle: id, text: `Gas Town has it as ${id}, with ${target}.` };
}

async function status(): Promise<object> {
  const bead = await call("GET", `/work/${handle}`);
  if (bead.status !== "closed") {
    const holder = bead.assignee ? `, with ${bead.assignee}` : "";
    return { state: "running", text: `${handle} is ${bead.status.replace("_", " ")}${holder}.` };
  }
  if (bead.notes) writeFileSync(join(SALLYPORT_ARTIFACT_DIR, `${handle}.md`), bead.notes);
  return { state: "succeeded", text: `${handle} is closed. ${bead.close_reason ?? ""}`.trim() };
}

function cancel(): Promise<object> {
  return call("DELETE", `/work/${handle}`);
}

const commands: Record<string, () => Promise<object>> = { submit, status, cancel };
const command = commands[process.argv[2] ?? ""];
if (!command) throw new Error("Give submit, status or cancel.");
console.log(JSON.stringify(await command()));
