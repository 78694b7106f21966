import { defineConfig } from "vitest/config";

export default defineConfig({ test: { include: ["test/slow/install/*.test.ts"], testTimeout: 900_000 } });
