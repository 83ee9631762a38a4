// Each `Protocol` type against the definition of the same name in the newest revision's published schema.
// Both are reduced to an outline: a name for a simple type, a list for a union, and otherwise members by name.
import assert from "node:assert/strict"
import { join } from "node:path"
import { after, test } from "node:test"
import { API, ModuleKind, SymbolFlags, TypeFlags } from "typescript/sync"
import { newest } from "../../packages/core/src/protocol/Revision.ts"
import { schemas } from "./suite.mjs"

const published = schemas().get(newest.version).$defs

/** Where ours differ on purpose. The library writes these members for its users, and legacy peers send none. */
const mayBeAbsent = new Set(["resultType", "ttlMs", "cacheScope", "_meta"])
/** The library runs a call's input rounds, so users never see these. */
const hidden = new Set(["inputResponses", "requestState"])
/** Ours hold `unknown` where the schema says any JSON, and leave the library's own `_meta` keys unnamed. */
const isOpen = (name) => name === "JSONObject" || name.endsWith("MetaObject")

const sorted = (items) => items.toSorted((a, b) => (JSON.stringify(a) < JSON.stringify(b) ? -1 : 1))
const members = (entries) => Object.fromEntries(sorted(entries))
const union = (choices) => (choices.length === 1 ? choices[0] : sorted(choices.flat()))
const nameOf = ({ $ref }) => $ref.split("/").at(-1)

const ofSchema = (schema) => {
  if (schema.$ref !== undefined)
    return ofSchema(isOpen(nameOf(schema)) ? { type: "object" } : published[nameOf(schema)])
  if ("const" in schema) return JSON.stringify(schema.const)
  if (schema.enum !== undefined) return union(schema.enum.map((value) => JSON.stringify(value)))
  if (schema.anyOf !== undefined) return union(schema.anyOf.map(ofSchema))
  if (Array.isArray(schema.type)) return union(schema.type.map((type) => ofSchema({ type })))
  if (schema.type === "array") return { "[]": ofSchema(schema.items) }
  if (schema.type === "boolean") return ["false", "true"]
  if (schema.type !== "object") return schema.type === "integer" ? "number" : (schema.type ?? "unknown")
  const named = Object.entries(schema.properties ?? {})
    .filter(([key]) => !hidden.has(key))
    .map(([key, one]) => [schema.required?.includes(key) && !mayBeAbsent.has(key) ? key : `${key}?`, ofSchema(one)])
  const rest = schema.additionalProperties ?? (named.length === 0 ? {} : undefined)
  return members([...named, ...(rest ? [["*", ofSchema(rest)]] : [])])
}

const file = join(import.meta.dirname, "../../packages/core/dist/public/Protocol.d.ts")
const api = new API({ cwd: import.meta.dirname })
after(() => api.close())
const program = api.createProgram([file], { module: ModuleKind.NodeNext, strict: true })
const { checker } = program.getProject()

const ofType = (type) => {
  if (type.flags & TypeFlags.Union) {
    const choices = type.getTypes().filter(({ flags }) => !(flags & TypeFlags.Undefined))
    return union(choices.map(ofType))
  }
  if (checker.isArrayType(type)) return { "[]": ofType(checker.getTypeArguments(type)[0]) }
  if (!(type.flags & (TypeFlags.Object | TypeFlags.Intersection))) return checker.typeToString(type)
  const named = checker
    .getPropertiesOfType(type)
    .map((one) => [one.flags & SymbolFlags.Optional ? `${one.name}?` : one.name, ofType(checker.getTypeOfSymbol(one))])
  return members([...named, ...checker.getIndexInfosOfType(type).map(({ valueType }) => ["*", ofType(valueType)])])
}

const { Lists, Questions, Requests, ...shapes } = Object.fromEntries(
  checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file))).map((one) => {
    const symbol = one.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(one) : one
    return [one.name, ofType(checker.getDeclaredTypeOfSymbol(symbol))]
  })
)

for (const [name, outline] of Object.entries(shapes)) {
  await test(`Protocol.${name} is as the schema defines it`, () => assert.deepEqual(outline, ofSchema(published[name])))
}

/** The params and the result of each request in a union, but for those that the library answers itself. */
const methodsOf = ({ anyOf }) =>
  members(
    anyOf
      .map((request) => {
        const { method, params } = published[nameOf(request)].properties
        const result = published[nameOf(request).replace(/Request$/, "Result")]
        return [method.const, { params: ofSchema(params), result: ofSchema(result) }]
      })
      .filter(([method]) => method !== "server/discover" && method !== "subscriptions/listen")
  )

await test("every standard method has its params and its result", () => {
  assert.deepEqual(Requests, methodsOf(published.ClientRequest))
  assert.deepEqual(Questions, methodsOf(published.InputRequest))
})

await test("every paged list has its item", () => {
  const paged = Object.entries(methodsOf(published.ClientRequest)).filter(([, { params }]) => "cursor?" in params)
  const itemOf = (page) => Object.values(page).find((member) => member["[]"])["[]"]
  assert.deepEqual(Lists, members(paged.map(([method, { result }]) => [method.replace("/list", ""), itemOf(result)])))
})
