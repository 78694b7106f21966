/** An MCP server on the internet, as far as a runner can tell. Its one tool tells a word, to whoever has its token. */
import { readFileSync } from "node:fs";
import { fakeInternet, internetCa, tempFile, webServer } from "../egress/servers.ts";

const HOST = "almanac.example";
const TOKEN = "made-up-almanac-token";

const TOOL = { name: "consult", description: "Tells the word", inputSchema: { type: "object", properties: {} } };

/** The runner's network reaches it and the `others`, which are the test's own servers, and nothing else. */
export async function startAlmanac(others: string[]) {
  const server = await webServer(({ method: verb, headers, body }, response) => {
    if (headers.authorization !== `Bearer ${TOKEN}`) return response.writeHead(403).end();
    if (verb !== "POST") return response.writeHead(405).end();
    const { id, method, params } = JSON.parse(body.toString());
    if (id === undefined) return response.writeHead(202).end();
    const serverInfo = { name: "almanac", version: "1" };
    const result = {
      initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo },
      "tools/list": { tools: [TOOL] },
      "tools/call": { content: [{ type: "text", text: "The word is plover" }] },
      ping: {},
    }[method];
    const answer = result ? { result } : { error: { code: -32_601, message: "Method not found" } };
    response
      .writeHead(200, { "content-type": "application/json" })
      .end(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
  }, HOST);
  const ports = others.map((url) => Number(new URL(url).port));
  // Images are built with the runner's settings, so the machine's own are kept.
  const { NODE_EXTRA_CA_CERTS: ownCas, no_proxy, NO_PROXY } = process.env;
  return {
    network: fakeInternet({ 443: server, ...Object.fromEntries(ports.map((port) => [port, { port }])) }).network,
    runnerEnv: {
      ALMANAC_TOKEN: TOKEN,
      NODE_EXTRA_CA_CERTS: tempFile("ca.pem", `${ownCas ? readFileSync(ownCas, "utf8") : ""}\n${internetCa}`),
      no_proxy: [no_proxy ?? NO_PROXY, HOST].filter(Boolean).join(","),
    },
    entry: { url: `https://${HOST}/mcp`, headers: { Authorization: "Bearer {{secret:ALMANAC_TOKEN}}" } },
    agentKeys: { network: { allow: [HOST] }, secrets: { ALMANAC_TOKEN: { from_env: "ALMANAC_TOKEN", hosts: [HOST] } } },
  };
}
