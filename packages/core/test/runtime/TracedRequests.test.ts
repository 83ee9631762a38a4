import { Mcp } from "mcp-negotiate"
import { expect, it } from "vitest"
import { closing, labelled, layer, listening, pathsTo, question, within } from "./Traces.ts"

it("a request that the server refuses has a span with the refusal's code", async () => {
  const client = closing(await Mcp.connect(await listening({}), { layer, mode: "2099-01-01" }))
  await client.request("tools/list").catch(() => {})
  expect(pathsTo("SERVER tools/list")).toEqual([["CLIENT tools/list", "SERVER tools/list"]])
  expect(labelled("SERVER tools/list")).toMatchObject([{ attributes: { "error.type": "-32022" } }])
})

it("a request that its session answers has a span", async () => {
  const client = closing(await Mcp.connect(await listening({ era: "legacy" }), { layer }))
  await client.request("ping")
  expect(pathsTo("SERVER ping")).toEqual([["CLIENT ping", "SERVER ping"]])
})

it("a legacy server's question leads from its handler to the client's answer", async () => {
  const url = await listening({
    era: "legacy",
    handlers: { "tools/call": async (_, { ask }) => (await ask({ question }), { content: [] }) }
  })
  const answers = { "elicitation/create": () => within("form", async () => ({ action: "decline" })) }
  await closing(await Mcp.connect(url, { layer, answers })).request("tools/call", { name: "a" })
  expect(pathsTo("form")).toEqual([
    ["CLIENT tools/call a", "SERVER tools/call a", "CLIENT elicitation/create", "SERVER elicitation/create", "form"]
  ])
})
