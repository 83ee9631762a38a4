// Arbitrary messages of the newest revision, translated to each revision and checked against its published schema.
import Ajv from "ajv"
import Ajv2020 from "ajv/dist/2020.js"
import assert from "node:assert/strict"
import { test } from "node:test"
import { find, known, newest } from "../../packages/core/src/protocol/Revision.ts"
import { kinds, sample, translate } from "../../packages/core/test/protocol/translate/Messages.ts"
import { schemas } from "./suite.mjs"

const published = schemas()
const oldest = await import("sdk-1.0/types.js")
const lenient = { strict: false, validateFormats: false }
const methods = { CreateMessageRequest: "sampling/createMessage", ElicitRequest: "elicitation/create" }

/** Returns why a message is invalid. The suite has no schema for 2024-11-05, so the SDK of that time stands in. */
const checker = (version, kind) => {
  const schema = published.get(version)
  if (schema === undefined) return (message) => oldest[`${kind}Schema`].safeParse(message).error?.message
  const ajv = (schema.$defs ? new Ajv2020(lenient) : new Ajv(lenient)).addSchema(schema, "mcp")
  const valid = ajv.getSchema(`mcp#/${schema.$defs ? "$defs" : "definitions"}/${kind}`)
  return (message) => (valid(message) ? undefined : ajv.errorsText(valid.errors))
}

const framed = (kind, body) => (kind in methods ? { jsonrpc: "2.0", id: 1, method: methods[kind], params: body } : body)

// A question that the revision cannot have is refused with -32021 before it is translated.
const askable = (kind, message, { features }) =>
  kind !== "ElicitRequest" || (message.mode === "url" ? features.elicitationModes : features.elicitation)

for (const kind of kinds) {
  const messages = await sample(kind, newest, 500)
  for (const revision of known.filter((row) => askable(kind, {}, row))) {
    await test(`${kind} is valid in ${revision.version}`, () => {
      const fault = checker(revision.version, kind)
      for (const message of messages.filter((one) => askable(kind, one, revision))) {
        const sent = framed(kind, translate[kind](message, revision))
        assert.equal(fault(sent), undefined, `${fault(sent)} in ${JSON.stringify(sent)}`)
      }
    })
  }
}

await test("every legacy schema refuses some results that are not translated", async () => {
  const messages = await sample("CallToolResult", newest, 500)
  for (const { version } of known.filter(({ era }) => era === "legacy")) {
    assert.ok(messages.some(checker(version, "CallToolResult")), version)
  }
})

await test("translated structured content fits the translated output schema exactly when the originals fit", () => {
  const tree = {
    type: "array",
    items: { anyOf: [{ $ref: "#" }, { $ref: "#/$defs/n" }] },
    $defs: { n: { type: "integer" } }
  }
  const outputs = [
    tree,
    { type: "string" },
    { type: ["object", "null"], required: ["a"] },
    { anyOf: [{ required: ["a"], type: "object" }, { type: "integer" }] },
    {}
  ]
  const revision = find("2025-11-25")
  for (const outputSchema of outputs) {
    const [tool] = translate.ListToolsResult({ tools: [{ outputSchema }] }, revision).tools
    const [before, after] = [outputSchema, tool.outputSchema].map((schema) => new Ajv2020(lenient).compile(schema))
    for (const structuredContent of [[1, [2]], [1, ["x"]], "x", 1, null, { a: 1 }, { b: 1 }]) {
      const sent = translate.CallToolResult({ structuredContent }, revision).structuredContent
      assert.equal(after(sent), before(structuredContent), JSON.stringify([outputSchema, structuredContent]))
    }
  }
})
