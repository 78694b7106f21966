/** The real programs that this suite runs. `node test/slow/upstreams/install.ts [NAME…]` installs ahead of a run. */
import { install } from "#test/support/install.ts";

const PROGRAMS = {
  openclaw: { from: "npm", packages: ["openclaw@2026.9.6"], bin: "openclaw" },
  acpx: { from: "npm", packages: ["acpx@0.19.1"], bin: "acpx" },
  paperclip: { from: "npm", packages: ["paperclipai@2026.916.1"], bin: "paperclipai" },
  omo: { from: "npm", packages: ["oh-my-opencode@4.19.4", "opencode-ai@1.19.5"], bin: "opencode" },
  // The API server needs aiohttp, which Hermes leaves optional.
  hermes: { from: "pip", packages: ["hermes-agent==0.19.0", "aiohttp==3.13.*"], bin: "hermes" },
} as const;

export type ProgramName = keyof typeof PROGRAMS;

export const installed = (name: ProgramName): Promise<string> => install(PROGRAMS[name]);

if (process.argv[1] === import.meta.filename) {
  const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PROGRAMS);
  for (const name of names) console.log(await installed(name as ProgramName));
}
