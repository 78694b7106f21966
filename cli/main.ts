#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

// Keeps V8's young generation at its first size, so this must come before anything else loads. Bytes that pass through
// a runner live outside the heap. A large young generation hardly ever fills, and leaves them to a full collection at
// every 64 MiB; a small one frees them as they go.
setFlagsFromString("--semi-space-growth-factor=1");
// Until they are freed, those bytes count towards the heap's limit. After an idle spell V8 would leave a small heap only
// 8 MiB to grow by, and a transfer would then be one full collection after another.
setFlagsFromString("--heap-growing-percent=100");
// For multiplexer/multiplexer.ts, through which most of those bytes pass. The flag counts only for new contexts.
setFlagsFromString("--expose-gc");
globalThis.gc = runInNewContext("gc") as NodeJS.GCFunction;

await import("./program.ts");
