/**
 * The runner's tools, over HTTP on the container's loopback. No schema lives here, so that the container loads none.
 *
 *   GET  /         → ToolListing[]
 *   POST /{name}   the tool's arguments as JSON → ToolResult
 */

/** Just below the ports of the proxy and the brokers. */
export const TOOLS_PORT = 28_479;

export interface ToolListing {
  name: string;
  description: string;
  inputSchema: object;
}

export interface ToolResult {
  text: string;
  isError: boolean;
}
