/** The image layer that installs an agent's `apt` packages, and adapts those that expect root or a writable /var. */

export const APT_SCRIPT_NAME = "install-packages";

/**
 * Containers run as uid 1000 whatever the image's USER, so it is not set back. With no LANG, PostgreSQL and Java would
 * take all text for ASCII.
 */
export const aptDockerfile = (parent: string): string => `FROM ${parent}
USER 0:0
ENV LANG=\${LANG:-C.UTF-8}
COPY ${APT_SCRIPT_NAME} /${APT_SCRIPT_NAME}
RUN /bin/sh /${APT_SCRIPT_NAME}
`;

const NO_APT = "it has no apt-get";

const INSTALL = `set -e
rm "$0"
export PATH="$PATH:/usr/sbin:/usr/bin:/sbin:/bin" DEBIAN_FRONTEND=noninteractive
command -v apt-get >/dev/null || { echo '${NO_APT}' >&2; exit 1; }

# A build has the host's network, so no package may start its service.
printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
# Slim images have no manual folders, and the JDK's and PostgreSQL's packages fail without them.
mkdir -p /usr/share/man/man1 /usr/share/man/man7
# PostgreSQL's own cluster would belong to another user, and be read-only.
mkdir -p /etc/postgresql-common/createcluster.d
echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/sallyport.conf

# One broken source fails the update, but need not stop the install.
apt-get update || true
# Without Pattern-Only, an unknown name with a dot or a plus is read as a regular expression.
add() { apt-get install --yes --no-install-recommends -o APT::Cmd::Pattern-Only=true -o Dpkg::Use-Pty=0 "$@"; }
add "$@"

# initdb and ssh refuse a user who has no name.
getent passwd 1000 >/dev/null || echo 'agent:x:1000:1000::/home/agent:/bin/sh' >>/etc/passwd
`;

/** Debian keeps the server's programs off PATH, and its socket in a folder that is read-only in a sandbox. */
const ADAPT_POSTGRESQL = `
initdb=$(ls -v /usr/lib/postgresql/*/bin/initdb 2>/dev/null | tail -n 1)
if [ -n "$initdb" ]; then
  for program in "\${initdb%/*}"/*; do
    command -v "\${program##*/}" >/dev/null || ln -s "$program" /usr/local/bin/
  done
  rm -rf /var/run/postgresql
  ln -s /tmp /var/run/postgresql
fi
`;

const CHROMIUM_FLAGS = [
  // Chromium's own sandbox needs namespaces, which a container is denied.
  "--no-sandbox",
  "--disable-dev-shm-usage",
  // Each call to its maker would be a refusal in the transcript, or a question in the conversation.
  "--disable-background-networking",
  "--disable-component-update",
  "--component-updater=url-source=data:,",
  "--disable-features=AutofillServerCommunication,OptimizationHints",
];
const CHROMIUM_POLICY = { BrowserNetworkTimeQueriesEnabled: false, SpellcheckEnabled: false };

/** Debian's launcher reads flags from /etc/chromium.d. The fonts stand in for those that web pages ask for most. */
const ADAPT_CHROMIUM = `
if [ -d /etc/chromium.d ]; then
  add fonts-liberation fonts-noto-color-emoji
  echo 'CHROMIUM_FLAGS="$CHROMIUM_FLAGS ${CHROMIUM_FLAGS.join(" ")}"' >/etc/chromium.d/sallyport
  mkdir -p /etc/chromium/policies/managed
  echo '${JSON.stringify(CHROMIUM_POLICY)}' >/etc/chromium/policies/managed/sallyport.json
fi
`;

const CLEAN_UP = `
apt-get clean
rm -rf /var/lib/apt/lists/*
`;

/** The same set of packages gives the same script, and so the same image. */
export function aptScript(packages: readonly string[]): string {
  const names = [...new Set(packages)].sort().map((name) => `'${name}'`);
  return `set -- ${names.join(" ")}\n${INSTALL}${ADAPT_POSTGRESQL}${ADAPT_CHROMIUM}${CLEAN_UP}`;
}

/** Picks the cause out of what a failed build printed. */
export function aptFailure(image: string, printed: string): string {
  const failed = `The \`apt\` packages could not be added to the image ${image}`;
  if (printed.includes(NO_APT) || /\/bin\/sh\W.*no such file/i.test(printed)) {
    return `${failed}: ${NO_APT}. Use an image based on Debian or Ubuntu, or install them in a Dockerfile with \`build\`.`;
  }
  const complaints = new Set(printed.match(/\b(E: |W: Failed to fetch ).*/g));
  return `${failed}: ${complaints.size > 0 ? [...complaints].join("\n") : printed}`;
}
