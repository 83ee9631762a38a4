/** What the README shows beside its `ts` samples, which docs.test.ts runs. */
import { Mcp } from "mcp-negotiate"
import { ChildProcessTransport } from "mcp-negotiate/node"
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { expect, it } from "vitest"
import manifest from "../package.json" with { type: "json" }

const root = fileURLToPath(new URL("..", import.meta.url))
const readme = readFileSync(`${root}README.md`, "utf8").replaceAll("\r\n", "\n")
const lastBlock = (language: string) => readme.split(`\`\`\`${language}\n`).at(-1)!.split("```")[0]!

it("shows the demo's own output", () => {
  const env = { ...process.env, NO_COLOR: "1" }
  const options = { cwd: root, env, encoding: "utf8", stdio: "pipe" } as const
  expect(execFileSync(process.execPath, [manifest.bin["mcp-negotiate"], "demo"], options)).toContain(lastBlock("text"))
})

it("has a host configuration through which a modern host reaches a legacy server", async () => {
  const { command, args } = JSON.parse(lastBlock("json")).mcpServers.local as { command: string; args: Array<string> }
  const bin = root + manifest.bin["mcp-negotiate"]
  const filled = args.flatMap((arg) =>
    arg === "/path/to/server.js"
      ? [bin, "demo-server", "--era", "legacy"]
      : arg.replace("/path/to/mcp-negotiate/", root)
  )
  const client = await Mcp.connect(ChildProcessTransport.make(command, filled), { mode: "modern" })
  const result = await client
    .request("tools/call", { name: "echo", arguments: { text: "across" } })
    .finally(client.close)
  expect(result.content).toEqual([{ type: "text", text: "across" }])
})
