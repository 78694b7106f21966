/** `apt` adds Debian packages to an agent's image. */
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { configOf, type Harness, shell, startHarness } from "../harness.ts";

const FROM_BASE = "ARG SALLYPORT_BASE\nFROM $SALLYPORT_BASE\n";

/** A package whose service, if the build started it, would leave /started behind. */
const WITH_SERVICE = `RUN mkdir -p /p/DEBIAN /p/etc/init.d /debs && cd /p \\
 && printf 'Package: tide\\nVersion: 1\\nArchitecture: all\\nMaintainer: none\\nDescription: none\\n' > DEBIAN/control \\
 && printf '#!/bin/sh\\ninvoke-rc.d --disclose-deny tide start; echo $? > /asked\\n' > DEBIAN/postinst \\
 && printf '#!/bin/sh\\ntouch /started\\n' > etc/init.d/tide && chmod 755 DEBIAN/postinst etc/init.d/tide \\
 && dpkg-deb --build /p /debs/tide.deb && cd /debs \\
 && { cat /p/DEBIAN/control; echo Filename: ./tide.deb; echo Size: $(wc -c < tide.deb); echo SHA256: $(sha256sum < tide.deb | cut -c-64); } > Packages \\
 && echo 'deb [trusted=yes] file:/debs ./' > /etc/apt/sources.list.d/tide.list \\
 && printf '#!/bin/sh\\nexit 0\\n' > /usr/sbin/policy-rc.d && chmod 755 /usr/sbin/policy-rc.d
`;

const DOCKERFILES = {
  unprivileged: `${FROM_BASE}${WITH_SERVICE}USER nobody\n`,
  aptless: `${FROM_BASE}RUN rm /usr/bin/apt-get\n`,
  shellless: "FROM scratch\nCOPY Dockerfile /\n",
};

let it: Harness;
let dir: string;

beforeAll(async () => {
  dir = await mkdtemp(path.join(tmpdir(), "sallyport-apt-"));
  for (const [name, content] of Object.entries(DOCKERFILES)) {
    await mkdir(path.join(dir, name));
    await writeFile(path.join(dir, name, "Dockerfile"), content);
  }
  await writeFile(path.join(dir, "note"), "copied");
  const build = (name: keyof typeof DOCKERFILES) => path.join(dir, name);
  const copy = [{ from: path.join(dir, "note"), to: "/recipe/note" }];
  it = await startHarness(
    configOf([
      shell("one", { build: build("unprivileged"), copy, apt: ["hello", "tide"] }),
      shell("other", { build: build("unprivileged"), copy, apt: ["tide", "hello", "tide"] }),
      // As a regular expression, this name would match hello.
      shell("unknown", { apt: ["hel.o"] }),
      shell("aptless", { build: build("aptless"), apt: ["hello"] }),
      shell("shellless", { build: build("shellless"), apt: ["hello"] }),
    ]),
  );
}, 600_000);
afterAll(async () => {
  await it.stop();
  await rm(dir, { recursive: true });
});

test("packages are added to an image whose user is not root, and the agent is not root either", async () => {
  const run = await it.gateway.run("one", { message: "hello; id -u; cat /recipe/note" });
  expect(run.text).toBe("Hello, world!\n1000\ncopied");
});

test("a package's service is not started", async () => {
  const run = await it.gateway.run("one", { message: "cat /asked; [ -e /started ] || echo stopped" });
  expect(run.text).toBe("101\nstopped");
});

test("order and repeats make no other image", async () => {
  const [one, other] = [await it.gateway.run("one"), await it.gateway.run("other")];
  expect(one.sandbox!.image_id).toBe(other.sandbox!.image_id);
});

test.for([
  [
    "unknown",
    /^The `apt` packages could not be added to the image sallyport-base:\d+: E: Unable to locate package hel\.o$/m,
  ],
  ["aptless", /it has no apt-get\. Use an image based on Debian/],
  ["shellless", /it has no apt-get\. Use an image based on Debian/],
] as const)("the agent %s is told why it cannot run", ([id, why]) => {
  const agent = it.runner.presence().agents.find((offered) => offered.id === id);
  expect(agent).toMatchObject({ state: "unreachable", detail: expect.stringMatching(why) });
});
