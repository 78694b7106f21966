/** Files between the gateway and the runner. */
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { Job, Outcome } from "#protocol/job.ts";
import { PATHS } from "#protocol/shim.ts";
import type { Sandbox, Turn } from "../adapters/adapter.ts";
import type { Gateway } from "../link/gateway.ts";
import { type Collected, isSafeName, summariseRejected } from "./artifacts.ts";

export interface Transfer {
  gateway: Gateway;
  job: Job;
  signal: AbortSignal;
}

export async function placeInputs({ gateway, job, signal }: Transfer, sandbox: Sandbox): Promise<Turn<never>["files"]> {
  const files = [];
  for (const [index, { name, type }] of job.files.entries()) {
    const path = `${PATHS.inputs}/${name}`;
    try {
      if (name.includes("/") || !isSafeName(name)) throw new Error("its name is not a plain file name");
      await gateway.download(job, `files/${index}`, (body) => sandbox.writeFile(path, body), signal);
    } catch (error) {
      signal.throwIfAborted();
      throw new SallyportError(
        "sandbox_error",
        `The file ${name} could not be given to the agent: ${messageOf(error)}`,
      );
    }
    files.push({ path, name, type });
  }
  return files;
}

export async function uploadArtifacts(
  { gateway, job, signal }: Transfer,
  collected: Collected,
): Promise<Pick<Outcome, "artifacts" | "rejected_artifacts">> {
  const artifacts: Outcome["artifacts"] = [];
  const rejected = [...collected.rejected];
  for (const file of collected.artifacts) {
    const { name, type, size, sha256 } = file;
    try {
      await gateway.upload(job, `artifacts/${artifacts.length}`, file, signal);
      artifacts.push({ name, type, size, sha256 });
    } catch (error) {
      signal.throwIfAborted();
      rejected.push({ name, reason: `it could not be stored: ${messageOf(error)}` });
    }
  }
  return { artifacts, rejected_artifacts: summariseRejected(rejected) };
}
