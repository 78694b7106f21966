#!/usr/bin/env node
/**
 * Speaks Claude Code's stream-json, and writes as a model does, for as long as its prompt says. Each
 * piece of text is the time at which it was written. A container shares the host's clock.
 */
const PIECE_EVERY_MS = 20;
const say = (message) => console.log(JSON.stringify(message));

require("node:readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const forMs = Number(/stream for (\d+)/.exec(line)?.[1]);
    say({ type: "system", subtype: "init", session_id: "s" });
    const write = () => say({ type: "stream_event", event: { delta: { text: `${Date.now()} ` } } });
    const writing = setInterval(write, PIECE_EVERY_MS);
    setTimeout(() => {
      clearInterval(writing);
      say({ type: "result", result: "done" });
    }, forMs);
  });
