// What quickjs.test.mjs runs inside the engine. Arguments and results cross as JSON.
import { defaultLimits, JsonRpc } from "mcp-negotiate/machines"
import { connect } from "../../examples/embedded-client.ts"
import { makeServer } from "../../examples/embedded-server.ts"

const handlers = {
  "tools/call": ({ name }) =>
    name === "fails"
      ? { error: { code: JsonRpc.Code.UnsupportedVersion, message: "It ran." } }
      : { result: { content: [{ type: "resource_link", name, uri: "file:///a" }], structuredContent: [1, 2] } },
  "resources/read": ({ uri }) => ({ error: { code: JsonRpc.Code.InvalidParams, message: "Not found.", data: { uri } } })
}

/** `events` makes the server send its HTTP replies as event streams. */
export const exercise = ({ kind, server, client, name, events }) => {
  const respond = makeServer({ ...server, handlers, newSessionId: () => "session-1" })
  const posted = []
  const sentCodes = []
  const serve = (body, headers) => {
    const reply = respond(body, headers)
    sentCodes.push(JSON.parse(reply.body || "{}").error?.code)
    return reply
  }
  const post = (body, headers) => {
    posted.push(headers)
    const reply = serve(body, headers)
    if (!events || reply.status !== 200) return reply
    const labelled = { ...reply.headers, "content-type": "text/event-stream" }
    return { status: 200, headers: labelled, body: `id: 1\r\ndata: ${reply.body}\r\n\r\n` }
  }
  const { version, request } = connect({ kind, post, write: (line) => serve(line).body }, client)
  const { result } = request("tools/call", { name })
  const headers = posted.at(-1)
  const codes = [request("resources/read", { uri: "file:///b" }), request("tools/call", { name: "fails" })]
  return { version, result, headers, codes: codes.map(({ error }) => error.code), sentCodes: sentCodes.slice(-2) }
}

export const parseWithin = ({ text, messageBytes }) => JsonRpc.parse(text, { ...defaultLimits, messageBytes })

export const replyTo = (text) => JSON.parse(makeServer({ handlers })(text).body)
