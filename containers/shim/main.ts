/**
 * The container's first program. This file runs once, when the shim's volume is made, and Node saves a snapshot of
 * itself from which every container then starts. What is imported or run here is in the snapshot, compiled.
 */
import { startupSnapshot } from "node:v8";
import { rehearse } from "./rehearsal.ts";
import { serveStdio } from "./session.ts";

void rehearse();
startupSnapshot.setDeserializeMainFunction(serveStdio);
