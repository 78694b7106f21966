/** Repositories, in the ways that people write them. */

const SHORTHAND = /^[\w-]+\/[\w.-]+$/;
const SSH = /^(?:ssh:\/\/)?git@([\w.-]+)[:/](?!\d+\/)(.+)$/;
const NO_SCHEME = /^[\w-]+(\.[\w-]+)+\//;

function withScheme(text: string): string {
  if (SHORTHAND.test(text)) return `https://github.com/${text.replace(/\.git$/, "")}.git`;
  return NO_SCHEME.test(text) ? `https://${text}` : text.replace(SSH, "https://$1/$2");
}

/** Undefined for anything but a repository that can be reached over HTTP, with no credentials in its address. */
export function cloneUrlOf(written: string): string | undefined {
  const url = URL.parse(withScheme(written.trim().replace(/(?<!\/)\/+$/, "")));
  if (!url || !/^https?:$/.test(url.protocol) || url.pathname === "/") return undefined;
  return url.href === url.origin + url.pathname ? url.href : undefined;
}

function keyOf(written: string): string | undefined {
  return cloneUrlOf(written)
    ?.toLowerCase()
    .replace(/\.git$/, "");
}

/** The entry of `repos` that `wanted` means. That entry is what gets cloned, never the caller's own text. */
export function listedRepo(repos: readonly string[], wanted: string): string | undefined {
  const key = keyOf(wanted);
  return key && (repos.find((repo) => repo === wanted) ?? repos.find((repo) => keyOf(repo) === key));
}

/** Git's rules for the name of a ref, and nothing that it would read as an option or a refspec. */
export function isRefName(name: string): boolean {
  return !/^$|^[-+]|^@$|[\p{Cc} ~^:?*[\\]|\.\.|@\{|(^|\/)([./]|$)|\.lock(\/|$)|\.$/u.test(name);
}
