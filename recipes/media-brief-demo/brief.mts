// Reads a prompt on stdin, writes three files to $SALLYPORT_ARTIFACT_DIR, and replies on stdout.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { HEIGHT, WIDTH } from "./cover/canvas.mts";
import { paintCover } from "./cover/cover.mts";
import { composeIntro, SECONDS } from "./intro.mts";
import { escapeMarkdown, readPrompt, shorten } from "./prompt.mts";

const QUOTE_LENGTH = 2000;

const folder = process.env.SALLYPORT_ARTIFACT_DIR;
if (!folder) {
  console.error("SALLYPORT_ARTIFACT_DIR is not set. It names the folder that the files go to.");
  process.exit(2);
}

const prompt = readPrompt(await text(process.stdin));
const cover = paintCover(prompt);
const intro = composeIntro(prompt.text);
const title = escapeMarkdown(prompt.title);
const quote = escapeMarkdown(shorten(prompt.text, QUOTE_LENGTH)).replace(/^/gm, "> ");

const brief = `# ${title}

![${cover.subject}](cover.png)

## The request

${prompt.text ? `${quote}\n\nWords: ${prompt.words}.` : "The prompt was empty."}

## The package

| File | What it is |
|---|---|
| [cover.png](cover.png) | ${cover.subject}, ${WIDTH} × ${HEIGHT} |
| [intro.wav](intro.wav) | ${SECONDS} seconds of chimes in ${intro.key}, at ${intro.tempo} beats a minute |

Colours to go with it: ${cover.colours.map((colour) => `\`${colour}\``).join(", ")}.

All of this is computed from the prompt, with no model and no network. The same prompt gives the same files.
`;

writeFileSync(join(folder, "cover.png"), cover.png);
writeFileSync(join(folder, "intro.wav"), intro.wav);
writeFileSync(join(folder, "brief.md"), brief);

console.log(`Here is the media brief for **${title}**.

- \`cover.png\`: ${cover.subject.toLowerCase()}
- \`intro.wav\`: ${SECONDS} seconds of chimes in ${intro.key}
- \`brief.md\`: the request and the package on one page`);
