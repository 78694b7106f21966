/** Debian's Java, Maven and Gradle, with no settings of their own, against this file's own servers. */
import { createHash } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { fakeInternet, type Handler, internetCaFile, webServer } from "#test/runner/egress/servers.ts";
import { configOf, type Harness, shell, startHarness } from "#test/runner/harness.ts";

const SECRET = "planted-secret-3c8e51f0b7";
const coordinates = (name: string) => `<groupId>example</groupId><artifactId>${name}</artifactId><version>1</version>`;
const pom = (name: string, rest = "") =>
  `<project><modelVersion>4.0.0</modelVersion>${coordinates(name)}<packaging>pom</packaging>${rest}</project>`;

const serve: Handler = ({ url }, response) => {
  if (url.endsWith(".pom")) return response.end(pom("tides"));
  return response.end(url.endsWith(".sha1") ? createHash("sha1").update(pom("tides")).digest("hex") : "ok");
};
const open = await webServer(serve, "open.example");
const guarded = await webServer(serve, "guarded.example");
const plain = await webServer(serve);

let it: Harness;

beforeAll(async () => {
  const keys = {
    apt: ["default-jdk-headless", "gradle", "maven"],
    limits: { memory_mb: 2048, pids: 1024, disk_mb: 1024 },
    network: { allow: ["open.example", "guarded.example"] },
    secrets: { TOKEN: { from_env: "REAL_TOKEN", hosts: ["guarded.example"] } },
  };
  const env = { HOME: "/workspace/my home", JAVA_TOOL_OPTIONS: "-Dtide=high" };
  it = await startHarness(configOf([shell("java", keys), shell("tuned", { ...keys, env })]), {
    env: { REAL_TOKEN: SECRET, SSL_CERT_FILE: internetCaFile },
    network: fakeInternet({ "1.1.1.1:443": open, 443: guarded, 80: plain }, { "open.example": ["1.1.1.1"] }).network,
  });
}, 900_000);
afterAll(() => it.stop());

/** Serves "own" at port 3000, and prints two properties and what each URL answers. */
const GET = `cat > Get.java <<'END'
import java.net.*;
public class Get {
  public static void main(String[] urls) throws Exception {
    var server = com.sun.net.httpserver.HttpServer.create(new InetSocketAddress(3000), 0);
    server.createContext("/", exchange -> {
      exchange.sendResponseHeaders(200, 3);
      exchange.getResponseBody().write("own".getBytes());
      exchange.close();
    });
    server.start();
    System.out.println(System.getProperty("user.home") + " " + System.getProperty("tide"));
    for (String url : urls) try {
      var connection = new URL(url).openConnection();
      connection.setRequestProperty("Authorization", "Bearer " + System.getenv("TOKEN"));
      System.out.println(new String(connection.getInputStream().readAllBytes()));
    } catch (Exception error) { System.out.println(error.getMessage()); }
    server.stop(0);
  }
}
END
java Get.java`;

test("Java reaches allowed hosts and its own server, and is told why another host is refused", async () => {
  const own = ["localhost", "0.0.0.0", "127.9.9.9", "$(uname -n)"].map((host) => `http://${host}:3000/`).join(" ");
  const message = `${GET} https://open.example/ http://open.example/ https://guarded.example/java ${own} https://shut.example/`;
  const run = await it.gateway.run("java", { message });
  expect(run.text, run.said("log")).toMatch(
    /^\/home\/agent null\n(ok\n){3}(own\n){4}.*shut.example:443 is not in network.allow/,
  );
  expect(guarded.seen.find(({ url }) => url === "/java")?.headers.authorization).toBe(`Bearer ${SECRET}`);
});

test("an agent's own JAVA_TOOL_OPTIONS and HOME apply, and it keeps the proxy and the trust store", async () => {
  const run = await it.gateway.run("tuned", { message: `${GET} https://guarded.example/` });
  expect(run.text, run.said("log")).toBe("/workspace/my home high\nok");
});

/** Each prints "fetched" if it got a file from the repository at `url`. */
const BUILDS = {
  Maven: (url: string) => {
    const repository = `<repositories><repository><id>central</id><url>${url}</url></repository></repositories>`;
    return `echo '${pom("app", `<parent>${coordinates("tides")}</parent>${repository}`)}' > pom.xml
      mvn --batch-mode validate >&2 && ls ~/.m2/repository/example/tides/1/tides-1.pom >&2 && echo fetched`;
  },
  Gradle: (url: string) => `echo 'repositories { maven { url "${url}" } }
      configurations { wanted }; dependencies { wanted "example:tides:1@pom" }
      task fetch { doLast { configurations.wanted.resolve(); println "fetched" } }' > build.gradle
    gradle --quiet fetch`,
};

for (const [tool, script] of Object.entries(BUILDS)) {
  test.for(["open.example", "guarded.example"])(`${tool} fetches from %s`, async (host) => {
    const run = await it.gateway.run("java", { message: script(`https://${host}/`) });
    expect(run.text, run.said("log")).toBe("fetched");
  });

  test(`${tool} is refused a host that is not allowed`, async () => {
    const run = await it.gateway.run("java", { message: script("https://shut.example/") });
    expect(run.error?.code).toBe("exit_nonzero");
    expect(run.sandbox!.hosts).toMatchObject([{ host: "shut.example", allowed: false }]);
  });
}
