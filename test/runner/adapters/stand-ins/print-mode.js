#!/usr/bin/env node
// Stands in for a program that reads one task and exits. The task is a script: what to print, and how to end.
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";

const { lines = [], stderr = "", code = 0, show } = JSON.parse(await text(process.stdin));
const seen = JSON.stringify({ argv: process.argv.slice(2), file: show && readFileSync(show, "utf8") });
for (const line of lines)
  console.log(typeof line === "string" ? line : JSON.stringify(line, (_, value) => (value === "$SEEN" ? seen : value)));
process.stderr.write(stderr);
process.exitCode = code;
