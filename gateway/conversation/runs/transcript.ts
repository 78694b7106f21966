/** A run's numbered events. A batch is one row, since rows written are what Cloudflare bills. */
import type { NumberedEvent, RunEvent } from "#protocol/events.ts";
import { byteLength } from "../../text.ts";
import type { Context } from "../context.ts";
import type { RunRecord } from "./record.ts";
import { textOf } from "./store.ts";

const ROWS_PER_READ = 8;

/** Past the limit, only what settles a run is still kept. */
const ALWAYS_KEPT = new Set<RunEvent["type"]>(["approval", "artifact", "result", "error"]);

/** Changes `run.transcript`, which the caller saves. */
export function appendEvents({ db }: Context, run: RunRecord, events: RunEvent[]): void {
  const { transcript } = run;
  const kept: string[] = [];
  for (const event of events) {
    const json = JSON.stringify(event);
    transcript.bytes += byteLength(json);
    if (transcript.bytes <= run.limits.transcript_bytes || ALWAYS_KEPT.has(event.type)) kept.push(json);
    else if (!transcript.cut) {
      transcript.cut = true;
      const message = `The transcript was cut at ${run.limits.transcript_bytes} bytes.`;
      kept.push(JSON.stringify({ type: "status", message } satisfies RunEvent));
    }
  }
  if (kept.length === 0) return;
  transcript.events += kept.length;
  db.run("INSERT INTO events VALUES (?, ?, ?)", run.id, transcript.events, `[${kept.join(",")}]`);
}

/** The next few events after `seq`. The reply is stored once, so a `result` gets its text here. */
export function eventsAfter(context: Context, runId: string, seq: number): NumberedEvent[] {
  const rows = context.db.all<{ last_seq: number; record: string }>(
    "SELECT last_seq, record FROM events WHERE run_id = ? AND last_seq > ? ORDER BY last_seq LIMIT ?",
    runId,
    seq,
    ROWS_PER_READ,
  );
  return rows
    .flatMap((row) => {
      const batch = JSON.parse(row.record) as RunEvent[];
      return batch.map((event, index): NumberedEvent => ({ ...event, seq: row.last_seq - batch.length + index + 1 }));
    })
    .filter((event) => event.seq > seq)
    .map((event) => (event.type === "result" ? { ...event, text: textOf(context, runId, "reply") } : event));
}

/** Tells the sender something in the transcript and before the answer. The caller saves the run. */
export function addNotices(context: Context, run: RunRecord, messages: string[]): void {
  run.notices.push(...messages);
  appendEvents(
    context,
    run,
    messages.map((message) => ({ type: "status", message, notice: true })),
  );
}
