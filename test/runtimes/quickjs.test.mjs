// Runs a client and a server made of `mcp-negotiate/machines` alone in QuickJS, which has only ECMAScript's built-ins.
import { build } from "esbuild"
import assert from "node:assert/strict"
import { after, before, describe, it } from "node:test"
import { getQuickJS } from "quickjs-emscripten"

const [modern, legacy, old] = ["2026-07-28", "2025-11-25", "2025-03-26"]
const name = "météo 😀"
const link = { type: "resource_link", name, uri: "file:///a" }

const results = {
  [modern]: {
    content: [link],
    structuredContent: [1, 2],
    resultType: "complete",
    _meta: { "io.modelcontextprotocol/serverInfo": { name: "embedded-server", version: "1.0.0" } }
  },
  [legacy]: { content: [link], structuredContent: { result: [1, 2] } }
}

void describe("QuickJS", () => {
  let context, inputs

  const evaluate = (code) => context.unwrapResult(context.evalCode(code)).consume(context.dump)
  const run = (what, options) => JSON.parse(evaluate(`JSON.stringify(embedded.${what}(${JSON.stringify(options)}))`))

  before(async () => {
    const { outputFiles, metafile } = await build({
      entryPoints: [`${import.meta.dirname}/embedded.mjs`],
      bundle: true,
      globalName: "embedded",
      metafile: true,
      write: false
    })
    inputs = Object.keys(metafile.inputs)
    context = (await getQuickJS()).newContext()
    evaluate(outputFiles[0].text)
  })

  after(() => context?.dispose())

  void it("has no Web API, and gets nothing of ours but the machines' export", () => {
    for (const global of ["TextEncoder", "TextDecoder", "atob", "btoa", "crypto", "URL", "console", "setTimeout"]) {
      assert.equal(evaluate(`typeof ${global}`), "undefined", global)
    }
    const ours = inputs.filter((path) => path.includes("packages/core/"))
    assert.ok(ours.length > 0)
    for (const path of ours) assert.match(path, /dist\/(machines|protocol|public)\//)
  })

  for (const [how, transport] of Object.entries({
    "on a stream": { kind: "stream" },
    "over HTTP with JSON": { kind: "exchange" },
    "over HTTP with event streams": { kind: "exchange", events: true }
  })) {
    for (const [mode, era, version] of [
      ["auto", "dual", modern],
      ["auto", "modern", modern],
      ["auto", "legacy", legacy],
      ["legacy", "dual", legacy]
    ]) {
      void it(`agrees on ${version} ${how} between a client in mode ${mode} and a ${era} server`, () => {
        const report = run("exercise", { ...transport, name, client: { mode }, server: { era } })
        assert.equal(report.version, version)
        assert.deepEqual(report.result, results[version])
        assert.deepEqual(report.sentCodes, [version === modern ? -32602 : -32002, -32603])
        assert.deepEqual(report.codes, [-32602, -32603])
      })
    }

    void it(`gives a client of ${old} text in place of what it cannot read, ${how}`, () => {
      const { version, result } = run("exercise", { ...transport, name, client: { mode: old } })
      assert.equal(version, old)
      assert.deepEqual(
        result.content.map(({ type }) => type),
        ["text", "text"]
      )
      assert.match(result.content[0].text, /file:\/\/\/a/)
      assert.equal(result.content[1].text, "[1,2]")
    })

    void it(`names the server's version when the two share none, ${how}`, () => {
      const apart = { ...transport, name, client: { mode: "legacy" }, server: { era: "modern" } }
      assert.throws(() => run("exercise", apart), new RegExp(modern))
    })
  }

  void it("sends a name that is not ASCII as Base64, and a session's id and version as headers", () => {
    const sent = (era) => run("exercise", { kind: "exchange", name, server: { era } }).headers
    assert.equal(sent("modern")["mcp-name"], `=?base64?${Buffer.from(name).toString("base64")}?=`)
    assert.partialDeepStrictEqual(sent("legacy"), { "mcp-session-id": "session-1", "mcp-protocol-version": legacy })
  })

  void it("refuses a broken request with its id, and a broken response with none", () => {
    assert.equal(run("replyTo", '{"jsonrpc":"2.0","id":1,"method":3}').id, 1)
    assert.equal(run("replyTo", '{"jsonrpc":"2.0","id":1,"result":3}').id, null)
  })

  void it("measures a message in bytes of UTF-8", () => {
    const text = JSON.stringify({ jsonrpc: "2.0", method: "é€😀".repeat(50) })
    const messageBytes = Buffer.byteLength(text)
    assert.equal(run("parseWithin", { text, messageBytes })._tag, "Notification")
    assert.equal(run("parseWithin", { text, messageBytes: messageBytes - 1 }).limit, "messageBytes")
  })
})
