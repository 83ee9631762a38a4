// A server of both eras from `mcp-negotiate/machines` alone. Text goes in and text comes out, so any host can carry it.
import { Acceptance, defaultLimits, JsonRpc, Session, Translate } from "mcp-negotiate/machines"
import type { Evidence, Headers, JsonObject, Revision } from "mcp-negotiate/machines"

export interface Options extends Acceptance.Settings {
  /** Written for the newest revision. */
  readonly handlers: Readonly<
    Record<string, (params: JsonObject) => { result: JsonObject } | { error: JsonRpc.ErrorObject }>
  >
  /** A session id must be unguessable, and only the host has a source of such randomness. */
  readonly newSessionId: () => string
}

const about = { info: { name: "embedded-server", version: "1.0.0" }, capabilities: { tools: {} } }

const reply = (status: number, response?: JsonRpc.Response, headers?: Headers): Evidence.WholeReply => ({
  status,
  headers: { ...(response && { "content-type": "application/json" }), ...headers },
  body: response ? JSON.stringify(response) : ""
})

/** Returns a function that takes one message: a POST's body with its headers, or a line of the one stream without. */
export const makeServer = (options: Options) => {
  const config = Acceptance.configure(options)
  const sessionConfig = { ...config, stateless: false, limits: defaultLimits }
  const sessions = new Map<string | symbol | undefined, Session.State>()
  const stream = Symbol()
  const handlers = new Map(Object.entries(options.handlers))

  const respond = ({ id, method, params = {} }: JsonRpc.Request, revision: Revision.Revision): JsonRpc.Response => {
    const outcome =
      method === "initialize" || method === "server/discover"
        ? { result: Translate.description(method, about, revision, config.modern) }
        : (handlers.get(method)?.(params) ?? {
            error: { code: JsonRpc.Code.MethodNotFound, message: "No such method." }
          })
    return "result" in outcome
      ? JsonRpc.result(id, Translate.result(method, outcome.result, revision, about.info))
      : JsonRpc.error(id, Translate.handlerError(method, outcome.error, revision))
  }

  return (text: string, headers?: Headers): Evidence.WholeReply => {
    const parsed = JsonRpc.parse(text)
    // An error with a broken response's id would pass for the answer to the client's request of that id.
    if (parsed._tag === "Invalid") return reply(400, JsonRpc.error(parsed.response ? null : parsed.id, parsed.error))
    if (parsed._tag === "Response") return reply(202)
    if (parsed._tag === "Batch") {
      return reply(400, JsonRpc.error(null, { code: JsonRpc.Code.InvalidRequest, message: "Send one at a time." }))
    }
    const { method, params } = parsed.message
    const request = parsed._tag === "Request" ? parsed.message : undefined

    const carryOut = (command: Acceptance.Command | Session.Command): Evidence.WholeReply => {
      switch (command._tag) {
        case "Refuse":
          return reply(command.status, request && JsonRpc.error(request.id, command.error))
        case "Initialize": {
          const record = Session.open(sessionConfig, command.revision.version, { params })
          if ("_tag" in record) return carryOut(record)
          const id = headers && options.newSessionId()
          sessions.set(id ?? stream, record)
          return reply(200, request && respond(request, command.revision), { "mcp-session-id": id })
        }
        case "Legacy": {
          const id = headers ? headers["mcp-session-id"] : stream
          const kind = request ? "request" : "other"
          const step = Session.step(sessionConfig, sessions.get(id), { kind, method, params, headers })
          if (step.state) sessions.set(id, step.state)
          return carryOut(step.command)
        }
        case "Acknowledge":
          return request ? reply(200, JsonRpc.result(request.id, {})) : reply(202)
        case "Serve":
        case "Modern": {
          if (!request) return reply(202)
          const response = respond(request, command.revision)
          const status = command._tag === "Modern" && response.error ? Acceptance.statusOf(response.error.code) : 200
          return reply(status, response)
        }
      }
    }
    return carryOut(Acceptance.step(config, parsed.message, headers).command)
  }
}
