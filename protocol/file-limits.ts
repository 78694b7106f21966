/** The limits on a request's files. A client asks for them first: an upload that is cut off often loses its refusal. */
import { z } from "zod";
import { SallyportError } from "./errors.ts";

const MIB = 1024 * 1024;

export const fileLimitsSchema = z.object({ files: z.int(), file_bytes: z.int(), total_file_bytes: z.int() });
export type FileLimits = z.infer<typeof fileLimitsSchema>;

export function fileTooLarge(name: string, maxBytes: number): SallyportError {
  const limit = maxBytes % MIB === 0 ? `${maxBytes / MIB} MiB (${maxBytes} bytes)` : `${maxBytes} bytes`;
  const message = `The file ${JSON.stringify(name)} is over the limit of ${limit}.`;
  return new SallyportError("too_large", message, "An operator can raise `limits.file_bytes`.");
}
