import { unescape } from "node:querystring";
import type { ContentBlock } from "@agentclientprotocol/sdk";
import mime from "mime/lite";
import type { RequestFile, RunRequest } from "#protocol/run.ts";

/** A link stays a link: no file is read that the client did not send. */
function read(block: ContentBlock): string | RequestFile {
  switch (block.type) {
    case "text":
      return block.text;
    case "resource_link":
      return `[${block.name}](${block.uri})`;
    case "resource": {
      const { resource } = block;
      const data_base64 = "blob" in resource ? resource.blob : Buffer.from(resource.text).toString("base64");
      const lastSegment = resource.uri
        .replace(/[?#].*/s, "")
        .split("/")
        .at(-1);
      const name = unescape(lastSegment || "file").slice(-255);
      return { name, type: resource.mimeType ?? mime.getType(name) ?? undefined, data_base64 };
    }
    default: {
      const name = `${block.type}.${mime.getExtension(block.mimeType) ?? "bin"}`;
      return { name, type: block.mimeType, data_base64: block.data };
    }
  }
}

export function requestOf(prompt: ContentBlock[]): Pick<RunRequest, "message" | "files"> {
  const pieces = prompt.map(read);
  return {
    message: pieces.filter((piece) => typeof piece === "string").join("\n"),
    files: pieces.filter((piece) => typeof piece !== "string"),
  };
}
