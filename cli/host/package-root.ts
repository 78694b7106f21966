import path from "node:path";

/** The folder with package.json. It is two levels up from here, and from the bundles in dist/cli/ too. */
export const PACKAGE_ROOT: string = path.resolve(import.meta.dirname, "../..");
