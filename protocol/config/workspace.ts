/** What an agent works on, how long its container lasts, and the tools that it is given. */
import { z } from "zod";
import { cloneUrlOf, isRefName } from "../repos.ts";
import { baseUrlSchema, envNameSchema, nameSchema } from "./fields.ts";

const MINUTE_MS = 60_000;
const durationSchema = z
  .int()
  .positive()
  .max(2 ** 31 - 1);

/** The message never quotes the value, which may have a token in it. */
const repoSchema = z
  .string()
  .max(1024)
  .refine(cloneUrlOf, "must be owner/name on GitHub or a clone URL, with no user, password or query: see token_env")
  .transform((written) => cloneUrlOf(written) ?? written);

const pushSchema = z.strictObject({
  prefix: z
    .string()
    .trim()
    .min(1)
    .max(128)
    .refine((prefix) => isRefName(`${prefix}x`), 'must be the start of a branch name, such as "sallyport/"'),
  pull_request: z.boolean().default(true),
  /** By default GitHub's API, or /api/v3 on the repository's own host. */
  api_url: baseUrlSchema.optional(),
});
export type PushConfig = z.infer<typeof pushSchema>;

const workspaceSchema = z
  .strictObject({
    /** The first is cloned unless a run picks another. */
    repos: z.array(repoSchema).max(100).default([]),
    token_env: envNameSchema.optional(),
    /** Commits of history, or 0 for all. */
    depth: z.int().nonnegative().default(50),
    sparse: z
      .array(
        z
          .string()
          .trim()
          .transform((folder) => folder.replace(/^\.?\/|\/$/g, ""))
          .pipe(z.string().regex(/^[^\p{Cc}*?[\]\\!]+$/u, "must be a folder of the repository, not a pattern")),
      )
      .default([]),
    setup: z.string().trim().min(1).optional(),
    /** For the clone, and again for `setup`. */
    setup_timeout_ms: durationSchema.default(10 * MINUTE_MS),
    /** Puts the workspace on a disk volume, not in memory. */
    disk_mb: z.int().positive().optional(),
    push: pushSchema.optional(),
  })
  .refine(({ push, token_env }) => !push || token_env, { path: ["token_env"], error: "is needed for `push`" })
  .refine(({ repos, token_env }) => !token_env || new Set(repos.map((repo) => URL.parse(repo)?.origin)).size <= 1, {
    path: ["repos"],
    error: "must all be on one host, since each is sent the token",
  });
export type WorkspaceConfig = z.infer<typeof workspaceSchema>;

export const delegateSchema = z.strictObject({
  agents: z.array(z.union([z.literal("*"), nameSchema])).default(["*"]),
  max_depth: z.int().positive().max(8).default(2),
  /** Of one run. */
  max_runs: z.int().positive().max(100).default(8),
});

export const workspaceFields = {
  workspace: workspaceSchema.optional(),
  lifetime: z.enum(["run", "session"]).default("run"),
  /** How long a session's container waits for its next turn. */
  idle_ms: durationSchema.default(10 * MINUTE_MS),
  /** How many of this agent's containers may wait so, on one runner. */
  max_idle: z.int().positive().max(100).default(8),
  mcp: z.boolean().default(false),
  delegate: delegateSchema.optional(),
};
