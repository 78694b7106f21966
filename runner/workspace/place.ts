/** Puts the guide, and the links to a recipe's files, into a checkout. The repository's own files are never replaced. */
import { PATHS } from "#protocol/shim.ts";
import { OWN_FOLDER, runScript, type Shell } from "./shell.ts";
import { PLACED_GUIDE, PLACED_RULES } from "./snapshot-script.ts";

/** Takes the links' names as arguments, and reads the guide, which is empty for an agent that has it elsewhere. */
const PLACE = `
set -eu
mkdir -p .git/info ${OWN_FOLDER}
absent() { [ ! -e "$1" ] && [ ! -L "$1" ]; }
hide() { for rules in ${PLACED_RULES} .git/info/exclude; do grep -qsxF "/$1" $rules || echo "/$1" >> $rules; done; }
if cmp -s AGENTS.md ${PLACED_GUIDE}; then rm AGENTS.md; fi
cat > ${PLACED_GUIDE}
if [ -s ${PLACED_GUIDE} ] && absent AGENTS.md; then cp ${PLACED_GUIDE} AGENTS.md; hide AGENTS.md; fi
for name; do
  if absent "./$name"; then ln -s "${PATHS.recipe}/$name" "./$name"; hide "$name"; fi
done
`;

export async function placeInCheckout(shell: Shell, guide: string | undefined, links: string[]): Promise<void> {
  if (guide || links.length > 0) await runScript(shell, { script: PLACE, args: links, input: guide });
}
