import type { VNode } from "preact";
import type { Artifact, Run } from "#protocol/run.ts";
import { client } from "../api.ts";
import { bytes } from "../format.ts";
import { useLoadOnce } from "../load.ts";
import { Code, Diff } from "../parts/code.tsx";
import { Icon } from "../parts/icons.tsx";
import { Markdown } from "../parts/markdown.tsx";
import { Await } from "../parts/page.tsx";

const MAX_TEXT_BYTES = 512 * 1024;

/** A link names the gateway's public address, and the page may load only from the one that it was opened at. */
function atThisOrigin(artifact: Artifact): Artifact {
  const { pathname, search } = new URL(artifact.url);
  return { ...artifact, url: `${location.origin}/${pathname.split("/").slice(-3).join("/")}${search}` };
}

function TextPreview({ file, View }: { file: Artifact; View: (props: { text: string }) => VNode }): VNode {
  const loaded = useLoadOnce(async () => (await client.download(file)).text(), [file.sha256]);
  return (
    <div class="preview" tabIndex={0}>
      <Await loaded={loaded}>{(text) => <View text={text} />}</Await>
    </div>
  );
}

/** HTML and SVG are shown as their source. */
function previewOf(file: Artifact): VNode | undefined {
  const { name, type, size, url } = file;
  if (/^image\/(png|jpeg|gif|webp|avif)$/.test(type)) return <img src={url} alt={`Preview of ${name}`} />;
  if (type.startsWith("audio/")) return <audio src={url} controls preload="metadata" aria-label={name} />;
  if (type.startsWith("video/")) return <video src={url} controls preload="metadata" aria-label={name} />;
  if (size === 0 || size > MAX_TEXT_BYTES) return undefined;
  if (/\.(patch|diff)$/i.test(name)) return <TextPreview file={file} View={Diff} />;
  if (/\.(md|markdown)$/i.test(name)) return <TextPreview file={file} View={Markdown} />;
  return /^text\/|[/+](json|xml|yaml|toml)$/.test(type) ? <TextPreview file={file} View={Code} /> : undefined;
}

export function Artifacts({ run }: { run: Run }): VNode {
  return (
    <>
      {run.artifacts.length > 0 && (
        <div class="artifacts">
          {run.artifacts.map(atThisOrigin).map((file) => (
            <figure key={file.name} class="panel">
              <figcaption>
                <Icon name="file" />
                <a href={file.url} download>
                  {file.name}
                </a>
                <span class="muted">{bytes(file.size)}</span>
              </figcaption>
              {previewOf(file)}
            </figure>
          ))}
        </div>
      )}
      {run.rejected_artifacts.map(({ name, reason }) => (
        <p class="note">
          <code>{name}</code> was not kept: {reason}
        </p>
      ))}
    </>
  );
}
