/** Repositories, in the ways that people write them. */
import { matchesPattern } from "./patterns.ts";

const SHORTHAND = /^[\w*-]+\/[\w.*-]+$/;
const SSH = /^(?:ssh:\/\/)?git@([\w.-]+)[:/](?!\d+\/)(.+)$/;
const NO_SCHEME = /^[\w-]+(\.[\w-]+)+\//;

function withScheme(text: string): string {
  if (SHORTHAND.test(text)) return `https://github.com/${text.replace(/\.git$/, "")}.git`;
  return NO_SCHEME.test(text) ? `https://${text}` : text.replace(SSH, "https://$1/$2");
}

/** The clone URL that an entry of `repos` stands for. Its path may have `*`, which matches within one segment. */
export function listableUrlOf(written: string): string | undefined {
  const url = URL.parse(withScheme(written.trim().replace(/(?<!\/)\/+$/, "")));
  if (!url || !/^https?:$/.test(url.protocol) || url.pathname === "/" || hasWildcard(url.host)) return undefined;
  return url.href === url.origin + url.pathname && !url.pathname.includes("**") ? url.href : undefined;
}

export function hasWildcard(url: string): boolean {
  return url.includes("*");
}

/** Undefined for anything but one repository that can be reached over HTTP, with no credentials in its address. */
export function cloneUrlOf(written: string): string | undefined {
  return hasWildcard(written) ? undefined : listableUrlOf(written);
}

const withoutSuffix = (url: string): string => url.replace(/\.git$/i, "");
const keyOf = (url: string): string => withoutSuffix(url).toLowerCase();

/** What a wildcard may stand for: a name that no server can read as a way up, or as more than one segment. */
const PLAIN_NAME = /^(?!\.+$)[\w.-]+$/;

/** The URL of `wanted` under a pattern: the pattern's own text, with each wildcard segment filled in. */
function underPattern(pattern: string, wanted: string): string | undefined {
  const names = withoutSuffix(wanted).split("/");
  const filled = withoutSuffix(pattern)
    .split("/")
    .map((segment, at) => {
      const name = names[at] ?? "";
      if (!hasWildcard(segment)) return segment.toLowerCase() === name.toLowerCase() ? segment : undefined;
      return PLAIN_NAME.test(name) && matchesPattern(segment.toLowerCase(), name.toLowerCase()) ? name : undefined;
    });
  return filled.length === names.length && !filled.includes(undefined) ? `${filled.join("/")}.git` : undefined;
}

/** The entry of `repos` that `wanted` means, and the URL to clone. An entry that names it wins over a wildcard. */
export function findRepo(repos: readonly string[], wanted: string): { index: number; url: string } | undefined {
  const url = cloneUrlOf(wanted);
  if (!url) return undefined;
  const isSame = (repo: string): boolean => keyOf(cloneUrlOf(repo) ?? "") === keyOf(url);
  const named = repos.includes(wanted) ? wanted : repos.find(isSame);
  if (named) return { index: repos.indexOf(named), url: named };
  for (const [index, pattern] of repos.entries()) {
    const filled = hasWildcard(pattern) && underPattern(pattern, url);
    if (filled) return { index, url: filled };
  }
  return undefined;
}

/** The URL to clone for `wanted`, if it is listed. It is made from the entry, and is never the caller's own text. */
export function listedRepo(repos: readonly string[], wanted: string): string | undefined {
  return findRepo(repos, wanted)?.url;
}

/** Git's rules for the name of a ref, and nothing that it would read as an option or a refspec. */
export function isRefName(name: string): boolean {
  return !/^$|^[-+]|^@$|[\p{Cc} ~^:?*[\\]|\.\.|@\{|(^|\/)([./]|$)|\.lock(\/|$)|\.$/u.test(name);
}
