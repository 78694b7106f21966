/** Kinds of value that several parts of the config share. */
import { z } from "zod";

/** An id or alias. Stray spaces and capitals are forgiven, so that references to it match however they are typed. */
export const nameSchema = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[a-z0-9][a-z0-9._-]{0,63}$/, "must be 1 to 64 letters, digits, dots, dashes or underscores");

/** The message never quotes the value, which may be a secret pasted in by mistake. */
export const envNameSchema = z
  .string()
  .trim()
  .regex(/^[A-Za-z_][A-Za-z0-9_]{0,127}$/, "must be the name of an environment variable, not the secret itself");

export const httpUrlSchema = z.url({ protocol: /^https?$/, error: "must be an http or https URL" });

/** An origin with an optional path, to which further path segments are added. */
export const baseUrlSchema = httpUrlSchema.transform((url) => url.replace(/\/+$/, ""));

/** Debian packages, each with an optional version. Nothing here can be read as an option or by a shell. */
export const aptSchema = z
  .array(
    z
      .string()
      .trim()
      .regex(/^[a-z\d][a-z\d+.-]*[a-z\d+](=[\w+.:~-]+)?$/, 'must be one Debian package, such as "postgresql"'),
  )
  .max(200);
