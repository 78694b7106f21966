/** The git steps, which run in the container. Every value reaches them as a variable or an argument. */
import { PATHS } from "#protocol/shim.ts";
import { GUIDE_ORIGINAL } from "./guide.ts";

const OWN = `${PATHS.workspace}/.git/sallyport`;

/** All of a checkout that a session keeps: the objects that its base commit lacks. */
export const SAVED_FOLDER = `${OWN}/saved`;
export const PACK_FILE = `${SAVED_FOLDER}/changes.pack`;
export const PATCH_FILE = `${OWN}/changes.patch`;

const PRELUDE = `
set -eu
command -v git >/dev/null || { echo "the agent's image has no git" >&2; exit 1; }
export HOME=/nonexistent XDG_CONFIG_HOME=/nonexistent GIT_CONFIG_NOSYSTEM=1 GIT_TERMINAL_PROMPT=0 LC_ALL=C
unset GIT_CONFIG_GLOBAL GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS

# Ignore rules for what the sandbox put in the working folder: the guide, and links to the recipe's files.
ours() {
  if cmp -s AGENTS.md ${GUIDE_ORIGINAL}; then echo /AGENTS.md; fi
  for path in * .*; do
    if [ -L "$path" ] && [ "$(readlink "$path")" = "${PATHS.recipe}/$path" ]; then echo "/$path"; fi
  done
}
`;

/** Runs before the agent has, with the sparse folders as its arguments. Prints the commit, then its branch. */
export const CLONE = `${PRELUDE}
git init -q --template=
git remote add origin "$remote"
git config user.name Sallyport
git config user.email sallyport@localhost
git config http.followRedirects false
git config gc.auto 0
fetch() {
  git fetch -q --no-tags --no-recurse-submodules \${depth:+"--depth=$depth"} \${sparse:+--filter=blob:none} origin "$1"
}

if [ -n "$base" ]; then
  fetch "$base"
  git update-ref refs/sallyport/base FETCH_HEAD
fi
fetch "\${commit:-\${ref:-HEAD}}"
if [ -z "$commit$ref" ]; then
  branch=$(git ls-remote --symref origin HEAD | sed -n 's|^ref: refs/heads/\\(.*\\)\tHEAD$|\\1|p')
elif [ -z "$commit" ]; then
  branch=$(sed -n "s|^[0-9a-f]*\t\tbranch '\\(.*\\)' of .*|\\1|p" .git/FETCH_HEAD)
fi
commit=$(git rev-parse "FETCH_HEAD^{commit}")
[ -z "$branch" ] || git update-ref "refs/remotes/origin/$branch" "$commit"

[ -z "$tip" ] || git index-pack --stdin < ${PACK_FILE} >/dev/null
[ -z "$sparse" ] || printf '%s\\n' "$@" | git sparse-checkout set --cone --stdin
git checkout -q -f --detach "\${tip:-$commit}"
if [ -n "$tip" ]; then
  # A change outside the sparse folders must come back too.
  [ -z "$sparse" ] || git diff-tree -r -z --name-only --diff-filter=d "$commit" "$tip" |
    git checkout-index -f -z --stdin --ignore-skip-worktree-bits
  git reset -q --intent-to-add "$head"
else
  head_branch=$branch
fi
if [ -n "$head_branch" ]; then
  git update-ref "refs/heads/$head_branch" HEAD
  git symbolic-ref HEAD "refs/heads/$head_branch"
fi
mkdir -p .git/info
ours | tee ${OWN}-ours > .git/info/exclude
printf '%s\\n' "$commit" "$branch"
`;

/**
 * Runs after the agent, which may have written anything into .git. So git is given a new folder of its own, with no
 * config and no hooks, that shares only data with the agent's. `git add` is avoided, since it runs a nested repository's
 * commands. Reads a commit message. Prints the tree, the tip, the agent's HEAD and its branch.
 */
export const CAPTURE = `${PRELUDE}
[ -d .git/objects ] || { echo "the .git folder is gone" >&2; exit 1; }
head=$(git --git-dir=.git rev-parse -q --verify HEAD || echo "$commit")
head_branch=$(git --git-dir=.git symbolic-ref -q HEAD || true)

export GIT_DIR=${OWN}/git GIT_OBJECT_DIRECTORY="$PWD/.git/objects" GIT_WORK_TREE="$PWD" GIT_INDEX_FILE="$PWD/.git/index"
export GIT_AUTHOR_NAME=Sallyport GIT_AUTHOR_EMAIL=sallyport@localhost
export GIT_COMMITTER_NAME=Sallyport GIT_COMMITTER_EMAIL=sallyport@localhost
rm -rf "$GIT_DIR" ${OWN}-index ${OWN}-index.lock
mkdir -p "$GIT_DIR/refs" "$GIT_DIR/info" ${SAVED_FOLDER}
echo "$commit" > "$GIT_DIR/HEAD"
# The patch needs the old content of a file outside the sparse folders, which may have to be fetched.
[ -z "$sparse" ] || cat > "$GIT_DIR/config" <<END
[core]
sparseCheckout = true
[remote "origin"]
url = $remote
promisor = true
partialCloneFilter = blob:none
END
[ ! -f .git/shallow ] || cp .git/shallow "$GIT_DIR"
{ grep -svxF -f ${OWN}-ours .git/info/exclude || true; ours; } > "$GIT_DIR/info/exclude"

# Refreshing the agent's own index spares the next turn from reading files that only look changed.
git update-index -q --refresh >/dev/null 2>&1 || true
GIT_INDEX_FILE=${OWN}-index
if [ -f .git/index ]; then cp -p .git/index "$GIT_INDEX_FILE"; else git read-tree "$head"; fi
git ls-files -z --modified > "$GIT_DIR/paths"
git ls-files -z --others --exclude-standard >> "$GIT_DIR/paths"
git update-index -z --add --remove --replace --stdin < "$GIT_DIR/paths"
tree=$(git write-tree --missing-ok)

tip=$(sed -n "s/^$commit $tree $head //p" ${SAVED_FOLDER}/packed 2>/dev/null || true)
if [ -z "$tip" ]; then
  git cat-file -e "$parent" 2>/dev/null || parent=$commit
  if git merge-base --is-ancestor "$parent" "$head" 2>/dev/null; then parent=$head; fi
  if [ "$(git rev-parse "$parent^{tree}")" = "$tree" ]; then tip=$parent; else tip=$(git commit-tree -p "$parent" "$tree"); fi
  printf '%s\\n' "$tip" "$head" "^$commit" | git pack-objects -q --revs --stdout --missing=allow-any > ${OWN}/new.pack
  git diff-tree -r --patch --binary --full-index "$commit" "$tree" > ${PATCH_FILE}
  mv ${OWN}/new.pack ${PACK_FILE}
  echo "$commit $tree $head $tip" > ${SAVED_FOLDER}/packed
fi
printf '%s\\n' "$tree" "$tip" "$head" "\${head_branch#refs/heads/}"
`;
