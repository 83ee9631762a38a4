// Prints and checks what bundlers make of the built package: minified, then gzipped, in kB of 1,000 bytes.
import { build } from "esbuild"
import assert from "node:assert/strict"
import { it } from "node:test"
import { gzipSync } from "node:zlib"
import { rolldown } from "rolldown"

const entry = `${import.meta.dirname}/entry.js`

const bundlers = {
  esbuild: async (contents) => {
    const stdin = { contents, resolveDir: import.meta.dirname }
    return (await build({ stdin, bundle: true, minify: true, format: "esm", write: false })).outputFiles[0].text
  },
  rolldown: async (contents) => {
    const source = {
      name: "entry",
      resolveId: (id) => (id === entry ? id : null),
      load: (id) => (id === entry ? contents : null)
    }
    await using bundle = await rolldown({ input: entry, platform: "browser", plugins: [source] })
    return (await bundle.generate({ minify: true })).output.map(({ code }) => code).join("")
  }
}

const using = (names, values) => `import { ${names} } from "mcp-negotiate"; globalThis.kept = [${values}]`

/** Text that only the server's programs hold. */
const serverMark = "An HTTP request could not be handled"

const everyBundler = Object.keys(bundlers)

const bundles = [
  { name: "mcp-negotiate/machines", limit: 45, contents: `export * from "mcp-negotiate/machines"` },
  { name: "a browser client on connect", contents: using("connect", "connect") },
  { name: "a browser client on Mcp.connect", contents: using("Mcp", "Mcp.connect"), tools: ["rolldown"] },
  { name: "a browser client on Effect", contents: using("Client, HttpTransport", "Client.make, HttpTransport.layer") }
]

for (const { name, limit = 100, contents, tools = everyBundler } of bundles) {
  for (const tool of tools) {
    void it(`${name} is under ${limit} kB with ${tool}, and holds no server`, async (test) => {
      const code = await bundlers[tool](contents)
      const size = gzipSync(code).length / 1000
      test.diagnostic(`${size.toFixed(1)} kB`)
      assert.ok(size < limit, `${size} kB`)
      assert.ok(!code.includes(serverMark))
    })
  }
}

for (const tool of everyBundler) {
  void it(`a server is known by its mark with ${tool}`, async (test) => {
    const code = await bundlers[tool](using("Mcp", "Mcp.server"))
    test.diagnostic(`${(gzipSync(code).length / 1000).toFixed(1)} kB`)
    assert.ok(code.includes(serverMark))
  })
}
