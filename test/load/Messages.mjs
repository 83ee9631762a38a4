// A message is its id, its HTTP headers and its text in parts, so that many can share one large payload.
import * as Payloads from "./Payloads.mjs"

const hole = "(payload)"
const modernVersion = "2026-07-28"
const clientInfo = { name: "a client with a long name", version: "1" }
const encoded = new Map()
let lastId = 0

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))

/** JSON text that can stand for any value in a message, once. */
export const payload = (kind, bytes) => {
  const key = `${kind} ${bytes}`
  if (!encoded.has(key)) encoded.set(key, { json: Buffer.from(JSON.stringify(Payloads.make(kind, bytes))) })
  return encoded.get(key)
}

const message = (fields, headers) => {
  let bytes
  const text = JSON.stringify({ jsonrpc: "2.0", ...fields }, (_, value) => {
    if (value?.json === undefined) return value
    bytes = value.json
    return hole
  })
  const [head, tail] = text.split(`"${hole}"`)
  return { id: fields.id, headers, parts: bytes === undefined ? [head] : [head, bytes, tail] }
}

const modern = (id, method, params, capabilities = {}) => {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": modernVersion,
    "io.modelcontextprotocol/clientCapabilities": capabilities,
    "io.modelcontextprotocol/clientInfo": clientInfo
  }
  const name = params.name && { "mcp-name": params.name }
  const headers = { "mcp-protocol-version": modernVersion, "mcp-method": method, ...name }
  return message({ id, method, params: { ...params, _meta } }, headers)
}

/** A legacy call if it has the headers of a `session`. The handler reports its id as `tag`. */
export const call = (name, args, { session, capabilities } = {}) => {
  const id = ++lastId
  const params = { name, arguments: { tag: id, ...args } }
  return session
    ? message({ id, method: "tools/call", params }, session)
    : modern(id, "tools/call", params, capabilities)
}

export const listen = (uri) =>
  modern(++lastId, "subscriptions/listen", { notifications: { resourceSubscriptions: [uri] } })

export const initialize = (params) =>
  message({
    id: ++lastId,
    method: "initialize",
    params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo, ...params }
  })

export const notification = (method, params, session) => message({ method, params }, session)

export const batch = (calls) => ({
  id: calls[0].id,
  headers: calls[0].headers,
  parts: [`[${calls.map(({ parts }) => parts.join("")).join(",")}]`]
})
