import { availableParallelism } from "node:os"
import { fileURLToPath } from "node:url"
import { defineConfig } from "vitest/config"

const source = (path: string): string => fileURLToPath(new URL(`packages/${path}`, import.meta.url))

export default defineConfig({
  resolve: {
    alias: [
      { find: /^mcp-negotiate$/, replacement: source("core/src/index.ts") },
      { find: /^mcp-negotiate\/machines$/, replacement: source("core/src/machines/index.ts") },
      { find: /^mcp-negotiate\/node$/, replacement: source("node/src/index.ts") },
      { find: /^mcp-negotiate\/testkit$/, replacement: source("testkit/src/index.ts") }
    ]
  },
  test: {
    include: ["packages/*/test/**/*.test.ts", "test/*.test.ts"],
    // Concurrent tests start processes, and more of those than there are cores only hold each other up.
    maxConcurrency: availableParallelism(),
    // Only a guard against hangs: no test measures time.
    testTimeout: 120_000,
    hookTimeout: 120_000
  }
})
