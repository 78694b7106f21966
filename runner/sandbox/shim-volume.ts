/** A read-only volume with the shim, the agents' tools and a Node of their own, so that any Linux image can be used. */
import { createHash } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { pack } from "tar-stream";
import { PATHS } from "#protocol/shim.ts";
import type { Image } from "./image.ts";
import type { Containers } from "./containers.ts";
import { SHIM_FLAGS, SHIM_NODE } from "./restrictions.ts";

/**
 * Runs in the base image, under a lock, since runners share the volume; `ready` comes last.
 *
 * A tool must start in an image with no shell and no loader, and a #! line takes one argument only. So the script
 * named `lib:` passes its own name, which reads as a search path, as the value of the loader's --library-path.
 */
const INSTALL = `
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
cp /bundles/*.cjs .
OPENSSL_CONF=/dev/null ${[...SHIM_NODE, ...SHIM_FLAGS].join(" ")} --build-snapshot shim.cjs
for bundle in sallyport-*.cjs; do
  printf '%s\\n' "#!$PWD/lib: $PWD/lib/sh" \\
    "NODE_OPTIONS= OPENSSL_CONF=/dev/null exec $PWD/lib: $PWD/lib/node $PWD/$bundle \\"\\$@\\"" > "bin/\${bundle%.cjs}"
done
chmod -R a+rx .
touch ready
`;

async function readBundles(packageRoot: string): Promise<Buffer> {
  const folder = join(packageRoot, "dist/shim");
  const archive = pack();
  for (const name of (await readdir(folder)).filter((file) => file.endsWith(".cjs")).sort()) {
    archive.entry({ name: `bundles/${name}`, mtime: new Date(0) }, await readFile(join(folder, name)));
  }
  archive.finalize();
  return buffer(archive);
}

/** Gives the volume's name. The base image's id stands for its Node and its architecture. */
export async function ensureShimVolume(containers: Containers, base: Image, packageRoot: string): Promise<string> {
  const bundles = await readBundles(packageRoot);
  const hash = createHash("sha256").update(base.id).update(INSTALL).update(bundles).digest("hex");
  const volume = `sallyport-shim-${hash.slice(0, 16)}`;
  const installer = await containers.create({
    Image: base.id,
    User: "0:0",
    Entrypoint: ["flock", PATHS.shim, "sh", "-c", INSTALL],
    Cmd: [],
    Tty: true,
    HostConfig: {
      NetworkMode: "none",
      CapDrop: ["ALL"],
      Binds: [`${volume}:${PATHS.shim}`],
      LogConfig: { Type: "json-file", Config: {} },
    },
  });
  try {
    await installer.putArchive(bundles, { path: "/" });
    await installer.start();
    const { StatusCode } = (await installer.wait()) as { StatusCode: number };
    if (StatusCode === 0) return volume;
    const output = await installer.logs({ stdout: true, stderr: true, tail: 5 });
    throw new Error(`The shim could not be installed in the volume ${volume}: ${output.toString()}`);
  } finally {
    void containers.remove(installer.id);
  }
}
