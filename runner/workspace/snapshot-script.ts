/** The part of the git steps that looks at a working folder in which an agent or an install has been at work. */
import { PATHS } from "#protocol/shim.ts";
import { GIT_PRELUDE, OWN_FOLDER } from "./shell.ts";

/** The guide as the runner last put it in the working folder. */
export const PLACED_GUIDE = `${OWN_FOLDER}/guide.md`;
/** The ignore rules that hide the guide, and the links to a recipe's files, from the agent's own git. */
export const PLACED_RULES = `${OWN_FOLDER}/placed`;
/** An index of the untracked files that `install` made. They are ignored for as long as they are unchanged. */
export const INSTALLED_FILES = `${OWN_FOLDER}/index-installed`;
/** The trees before and after `setup`, if it changed tracked files. */
export const SETUP_TREES = `${OWN_FOLDER}/setup-trees`;

/**
 * Anything may have been written into .git. So git is given a new folder of its own, with no config and no hooks, that
 * shares only data with the agent's. Sets `head`, the agent's HEAD, and `head_branch`.
 */
export const OWN_GIT = `${GIT_PRELUDE}
[ -d .git/objects ] || { echo "the .git folder is gone" >&2; exit 1; }
agents_git() { git --git-dir=.git "$@" 2>/dev/null || true; }
agents_ref() { agents_git rev-parse -q --verify "$1^{commit}"; }
head=$(agents_ref HEAD)
head_branch=$(agents_git symbolic-ref -q HEAD)

export GIT_DIR=${OWN_FOLDER}/git GIT_OBJECT_DIRECTORY="$PWD/.git/objects" GIT_WORK_TREE="$PWD"
rm -rf "$GIT_DIR"
mkdir -p "$GIT_DIR/refs" "$GIT_DIR/info"
echo "ref: refs/heads/none" > "$GIT_DIR/HEAD"
[ ! -f .git/shallow ] || cp .git/shallow "$GIT_DIR"
{
  # The patch needs the old content of a file outside the sparse folders, which may have to be fetched.
  [ -z "$sparse" ] || printf '%s\\n' '[core]' 'sparseCheckout = true' '[remote "origin"]' "url = \\"$remote\\"" \\
    'promisor = true' 'partialCloneFilter = blob:none'
  ! command -v git-lfs >/dev/null || printf '%s\\n' '[filter "lfs"]' 'process = git-lfs filter-process' 'required = true' \\
    '[lfs]' "storage = $PWD/.git/lfs"
} > "$GIT_DIR/config"
# What the runner put in the working folder is ignored for as long as it is unchanged.
{
  if [ -s ${PLACED_RULES} ]; then grep -svxF -f ${PLACED_RULES} .git/info/exclude; else cat .git/info/exclude; fi || true
  if cmp -s AGENTS.md ${PLACED_GUIDE}; then echo /AGENTS.md; fi
  for path in * .*; do
    if [ -L "$path" ] && [ "$(readlink "$path")" = "${PATHS.recipe}/$path" ]; then echo "/$path"; fi
  done
} > "$GIT_DIR/info/exclude" 2>/dev/null

list_changes() { git ls-files -z --modified --others --exclude-standard > "$GIT_DIR/paths"; }

# Git calls a file modified if it was committed against its attributes, with CRLF or outside Git LFS. One that is just
# as git checks it out is not.
pass_over_unconverted() {
  {
    git ls-files -z --modified --eol | xargs -0 -r sh -c '
      for line; do case $line in i/crlf* | i/mixed*) printf "%s\\0" "\${line#*\t}" ;; esac; done' sh
    git ls-files -z --modified ':(attr:filter=lfs)'
  } | xargs -0 -r sh -c '
    for path; do
      if git cat-file --filters ":0:$path" 2>/dev/null | cmp -s - "./$path" &&
        [ -z "$(git --literal-pathspecs diff-files --summary -- "$path")" ]; then printf "%s\\0" "$path"; fi
    done' sh | git update-index -z --assume-unchanged --stdin
}

# Brings $GIT_INDEX_FILE up to the working folder. \`git add\` would run a nested repository's commands. Those, and files
# that cannot be read, are named in $GIT_DIR/left-out.
update_index() {
  : > "$GIT_DIR/left-out"
  list_changes
  if [ -s "$GIT_DIR/paths" ] && [ -n "$(git check-attr -z --all --stdin < "$GIT_DIR/paths" | head -c 1)" ]; then
    pass_over_unconverted
    list_changes
  fi
  [ ! -f ${INSTALLED_FILES} ] || GIT_INDEX_FILE=${INSTALLED_FILES} git ls-files -z --modified >> "$GIT_DIR/paths"
  [ ! -s "$GIT_DIR/paths" ] || xargs -0 sh -c '
    for path; do
      if [ "\${path%/}" != "$path" ] || { [ -f "$path" ] && [ ! -L "$path" ] && [ ! -r "$path" ]; }
      then printf "%s\\n" "$path" >> "$GIT_DIR/left-out"; else printf "%s\\0" "$path"; fi
    done' sh < "$GIT_DIR/paths" | git update-index -z --add --remove --replace --stdin
}

# Makes the index $1 hold the agent's work: the working folder, less what \`setup\` did to tracked files that the agent
# has neither changed again nor committed.
snapshot() {
  # Refreshing the agent's own index spares the next turn from reading files that only look changed.
  GIT_INDEX_FILE="$PWD/.git/index" git update-index -q --refresh >/dev/null 2>&1 || true
  export GIT_INDEX_FILE=$1
  rm -f "$1" "$1.lock"
  if [ -f .git/index ]; then cp -p .git/index "$1"; elif [ -n "$head" ]; then git read-tree "$head"; fi
  update_index
  [ -s ${SETUP_TREES} ] && read -r before after < ${SETUP_TREES} || return 0
  {
    git diff-index --cached --name-only "$after" -- | sed 's/^/edited\t/'
    git diff-tree -r --name-only "$after" "\${head:-$before}" -- | sed 's/^/uncommitted\t/'
    git diff-tree -r "$before" "$after" --
  } | awk -F '\t' '
    $1 == "edited" { edited[$2]; next }
    $1 == "uncommitted" { uncommitted[$2]; next }
    !($2 in edited) && ($2 in uncommitted) { split(substr($1, 2), was, " "); print was[1] " " was[3] "\t" $2 }
  ' | git update-index --index-info
}
`;
