// A stdio server on SDK 1.32 that lists 200 tools, in about 150 kB.
import { createRequire } from "node:module"

const load = createRequire(new URL("../../test/interop/", import.meta.url))
const { Server } = load("sdk-1.32/server/index.js")
const { StdioServerTransport } = load("sdk-1.32/server/stdio.js")
const { ListToolsRequestSchema } = load("sdk-1.32/types.js")

const tools = Array.from({ length: 200 }, (_, index) => ({
  name: `search_records_${index}`,
  description: `Finds the records of table ${index} that match a query, and returns one page of them in the order that is asked for.`,
  inputSchema: {
    type: "object",
    properties: {
      query: { type: "string", description: "The words that a record must have, in any order." },
      limit: { type: "integer", minimum: 1, maximum: 100, description: "The most records to return." },
      order: { type: "string", enum: ["newest", "oldest", "best"], description: "How the records are sorted." },
      fields: { type: "array", items: { type: "string" }, description: "The fields to return. Default: all." },
      range: { type: "object", properties: { from: { type: "string" }, to: { type: "string" } } }
    },
    required: ["query"]
  },
  annotations: { readOnlyHint: true }
}))

const server = new Server({ name: "catalogue", version: "1" }, { capabilities: { tools: {} } })
server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }))
await server.connect(new StdioServerTransport())
