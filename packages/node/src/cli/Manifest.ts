import { createRequire } from "node:module"

/** The package's version. The manifest is as far above the source as it is above the built file. */
export const { version } = createRequire(import.meta.url)("../../../../package.json") as { readonly version: string }
