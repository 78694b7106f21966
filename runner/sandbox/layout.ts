/** The inside of a container, which is the same on every backend: its user, its folders and the shim. */
import { HOSTNAME, PATHS } from "#protocol/shim.ts";
import type { Image } from "../images/image.ts";
import type { ContainerSpec } from "./backend.ts";

export const AGENT_ID = 1000;

const SCRATCH_FOLDERS = [PATHS.workspace, PATHS.home, PATHS.artifacts, PATHS.inputs, PATHS.tmp];
const RUNNER_FOLDER_MB = 8;

/** The folders that are kept in memory, each with its size. */
export function scratchFolders({ image, limits, disk }: ContainerSpec): { path: string; megabytes: number }[] {
  // A VOLUME of the image would otherwise be unlimited space on the host's disk.
  const folders = new Set([...SCRATCH_FOLDERS, ...image.volumes.map((path) => path.replace(/(?<=.)\/$/, ""))]);
  const inMemory = [...folders].filter((path) => !disk?.[path] && path !== PATHS.runner);
  return [
    ...inMemory.map((path) => ({ path, megabytes: limits.disk_mb })),
    { path: PATHS.runner, megabytes: RUNNER_FOLDER_MB },
  ];
}

const LIBRARIES = `${PATHS.shim}/lib`;
export const SHIM_NODE = [`${LIBRARIES}/ld.so`, "--library-path", LIBRARIES, `${LIBRARIES}/node`];
/** The snapshot's compiled code counts only under the flags that it was made with. */
export const SHIM_FLAGS = [
  "--v8-pool-size=1",
  // Node's exit can wait for ever on a thread that is compiling, and the container would then outlive its runner.
  "--single-threaded",
  "--max-semi-space-size=1",
  "--expose-gc",
  // The shim only moves bytes, and optimising its code would take more of the agent's CPU than it saves.
  "--no-maglev",
  "--no-turbofan",
  `--snapshot-blob=${PATHS.shim}/shim.blob`,
];

/** The image's settings for its own Node and loader must not reach the shim's. The agent still gets them. */
export function shimEnvironment(image: Image): string[] {
  const blanked = Object.keys(image.env).filter((name) => /^(NODE_|LD_|UV_)/.test(name));
  return [...blanked.map((name) => `${name}=`), "OPENSSL_CONF=/dev/null", "UV_THREADPOOL_SIZE=2"];
}

/**
 * A script for the base image, which fills the shim's folder from a folder of bundles. `ready` comes last.
 *
 * A tool must start in an image with no shell and no loader, and a #! line takes one argument only. So the script
 * named `lib:` passes its own name, which reads as a search path, as the value of the loader's --library-path.
 */
export const installShim = (bundles: string): string => `
set -eu
cd ${PATHS.shim}
[ ! -e ready ] || exit 0
mkdir -p lib bin
for program in /usr/local/bin/node /bin/sh; do
  cp -L "$program" lib/
  ldd "$program" | awk '$2 == "=>" { print $3 }' | xargs cp -L -t lib
done
cp -L "$(ldd /bin/sh | awk '$1 ~ /^\\// { print $1 }')" lib/ld.so
echo "#!$PWD/lib/ld.so --library-path" > lib:
printf '%s\\n' '127.0.0.1 localhost' '127.0.0.1 ${HOSTNAME}' '::1 ip6-localhost ip6-loopback' > hosts
cp ${bundles}/*.cjs .
OPENSSL_CONF=/dev/null ${[...SHIM_NODE, ...SHIM_FLAGS].join(" ")} --build-snapshot shim.cjs
for bundle in sallyport-*.cjs; do
  printf '%s\\n' "#!$PWD/lib: $PWD/lib/sh" \\
    "NODE_OPTIONS= OPENSSL_CONF=/dev/null exec $PWD/lib: $PWD/lib/node $PWD/$bundle \\"\\$@\\"" > "bin/\${bundle%.cjs}"
done
chmod -R a+rx ./*
touch ready
`;
