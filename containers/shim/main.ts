/**
 * The container's first program. This file runs once, when the shim's volume is made, and Node saves a snapshot of
 * itself from which every container then starts. What is imported here is in the snapshot. node:http2 cannot be.
 */
/* oxlint-disable import/no-unassigned-import */
import "node:fs/promises";
import "node:net";
import "node:stream/promises";
import { startupSnapshot } from "node:v8";

startupSnapshot.setDeserializeMainFunction(() => import("./session.ts"));
