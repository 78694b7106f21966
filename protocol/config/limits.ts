import { z } from "zod";

const KIB = 1024;
const MIB = 1024 * KIB;
const MINUTE_MS = 60_000;
const DAY_MS = 24 * 60 * MINUTE_MS;

const amount = z.int().positive();

/** A message and a reply are each kept in one database row, which holds 2 MB. */
const textBytes = amount.max(1.5 * MIB);

export const limitsSchema = z.strictObject({
  request_bytes: amount.default(4 * MIB),
  message_bytes: textBytes.default(256 * KIB),
  files: amount.max(500).default(16),
  file_bytes: amount.default(25 * MIB),
  total_file_bytes: amount.default(100 * MIB),
  /** What one identity may send to `POST /api/uploads` in a UTC day. */
  upload_bytes_per_day: amount.default(2048 * MIB),
  file_retention_ms: amount.default(7 * DAY_MS),
  reply_bytes: textBytes.default(MIB),
  transcript_bytes: amount.default(16 * MIB),
  session_bytes: amount.default(100 * MIB),
  session_retention_ms: amount.default(30 * DAY_MS),
  queued_turns: amount.default(100),
  /** Unfinished runs of one identity that have no session. The bound is approximate. */
  queued_runs: amount.default(16_000),
  runner_wait_ms: amount.default(60 * MINUTE_MS),
  /** How long after its time limit a started run may still report, which is what lets it outlive an outage. */
  runner_grace_ms: amount.default(5 * MINUTE_MS),
  /** How long a run lasts before its chat gets a progress message. */
  progress_after_ms: amount.default(8000),
  /** How long a plain OpenAI call holds its headers back, so that a failure can still have a status. */
  header_wait_ms: amount.default(45_000),
  approval_wait_ms: amount.default(15 * MINUTE_MS),
  /** How long a message that the platform will not take yet is tried again. */
  delivery_retry_ms: amount.default(DAY_MS),
  run_retention_ms: amount.default(30 * DAY_MS),
  dedupe_retention_ms: amount.default(8 * DAY_MS),
});
export type Limits = z.infer<typeof limitsSchema>;
