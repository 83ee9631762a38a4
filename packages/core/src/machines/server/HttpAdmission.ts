/**
 * What an HTTP endpoint does with a request before its body is read as a message: who may ask, at which path, and
 * with which method. The machine has no state. A request that needs credentials is judged again once they are checked.
 */
import { quote } from "../../protocol/Envelope.ts"
import { Header, type Headers, versionOf } from "../../protocol/Headers.ts"
import { Code } from "../../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../../protocol/Limits.ts"
import * as Revision from "../../protocol/Revision.ts"
import { otherwise, type Rule, type RuleInfo, Spec } from "../Rule.ts"
import type * as Acceptance from "./Acceptance.ts"
import { type Refusal, refuse } from "./Refusal.ts"
import { ruleOn, type Ruling } from "./Ruling.ts"

/** An endpoint's settings. */
export interface Config extends Acceptance.Config {
  /** The path that it answers at, or "any". */
  readonly path: string
  /** Whether it serves legacy clients without sessions. */
  readonly stateless: boolean
  /** Whether it hosts HTTP+SSE, given that it speaks a legacy version. */
  readonly sse: boolean
  /** The bound on its HTTP+SSE streams. */
  readonly limits: Pick<Limits, "sessions">
}

/** Why credentials were not accepted. */
export interface Denial {
  /** The HTTP status to answer with. */
  readonly status: number
  /** What is wrong, for a person. */
  readonly message: string
  /** The `WWW-Authenticate` header. */
  readonly challenge?: string | undefined
}

/** An HTTP request, and how things stand for it. */
export interface Event {
  /** The endpoint's settings. */
  readonly config: Config
  /** The HTTP method, in upper case. */
  readonly method: string
  /** The path and the query. */
  readonly url: string
  /** The request's headers. */
  readonly headers: Headers
  /** Whether its `Host` is one of ours. */
  readonly isOurHost: boolean
  /** Its `Origin` is `invited` by the `cors` option, or else `ours` or `foreign`. No origin counts as ours. */
  readonly origin: "invited" | "ours" | "foreign"
  /** They are `accepted` from the start where the endpoint asks for none. */
  readonly credentials: "unchecked" | "accepted" | Denial
  /** Whether the server is shutting down. */
  readonly draining: boolean
  /** Whether the HTTP+SSE stream that it has a message for is its caller's `own`. Undefined if it names none. */
  readonly stream: "own" | "unknown" | undefined
  /** How many HTTP+SSE streams are open. */
  readonly streams: number
}

/** What to do with the request. */
export type Command =
  /** Answer a browser's preflight. */
  | { readonly _tag: "Preflight" }
  /** Check its credentials, and ask again. */
  | { readonly _tag: "Authenticate" }
  /** Read its body as a frame. With `events`, messages may go out ahead of the response; without `json`, even that is one. */
  | { readonly _tag: "Read"; readonly events: boolean; readonly json: boolean }
  /** Open an HTTP+SSE stream. */
  | { readonly _tag: "OpenSse" }
  /** Pass its body to the HTTP+SSE stream that it names. */
  | { readonly _tag: "PostSse" }
  /** Ask the session rules, and open the session's own stream. */
  | { readonly _tag: "Listen" }
  /** Ask the session rules, and end the session. */
  | { readonly _tag: "End" }
  | (Refusal & { readonly headers?: Readonly<Record<string, string>> })

const security = "2025-11-25/basic/transports#security-warning"
const endpoint = "2025-11-25/basic/transports#streamable-http"
const posting = "2025-11-25/basic/transports#sending-messages-to-the-server"
const listening = "2025-11-25/basic/transports#listening-for-messages-from-the-server"

const invalid = (status: number, message: string): Refusal => refuse(status, Code.InvalidRequest, message)

const bare = (path: string): string => path.replace(/\/$/, "")

const isJson = (type = ""): boolean => type === "application/json" || /^application\/json\s*(;|$)/i.test(type)

const takes = (accept: string, type: string): boolean => accept.includes(type) || accept.includes("/*")

const hostsSse = ({ config }: Event): boolean => config.sse && config.legacy.length > 0

/** A Streamable HTTP client's GET has a session or a version header, and an HTTP+SSE client's has neither. */
const opensSse = (event: Event): boolean =>
  hostsSse(event) &&
  event.method === "GET" &&
  event.headers[Header.session] === undefined &&
  event.headers[Header.version] === undefined

const mayHaveSession = ({ config, headers }: Event): boolean =>
  config.legacy.length > 0 &&
  !config.stateless &&
  (headers[Header.session] !== undefined || !config.modern.some(({ version }) => version === versionOf(headers)))

const notAllowed = ({ config }: Event, allow: string): Command => {
  const versions = Revision.versions([...config.modern, ...config.legacy]).join(", ")
  return { ...invalid(405, `Send MCP messages with POST. This server speaks ${versions}.`), headers: { allow } }
}

const table: ReadonlyArray<Rule<Event, Command>> = [
  {
    id: "http.host",
    given: "A Host that is not allowed",
    outcome: "403",
    spec: security,
    when: ({ isOurHost }) => !isOurHost,
    decide: ({ headers: { host = "" } }) =>
      invalid(403, `The Host ${quote(host)} is not allowed. To allow it, add it to the server's allowedHosts option.`)
  },
  {
    id: "http.origin",
    given: "An Origin that is neither one of our hosts nor invited by the cors option",
    outcome: "403",
    spec: security,
    when: ({ origin }) => origin === "foreign",
    decide: ({ headers }) =>
      invalid(403, `The Origin ${quote(headers.origin)} is not allowed. The server's cors option lists those that are.`)
  },
  {
    id: "http.path",
    given: "A path other than the endpoint's, apart from a trailing slash, unless that is any",
    outcome: "404, naming the endpoint",
    spec: endpoint,
    when: ({ config: { path }, url }) =>
      url !== path && path !== "any" && bare(url.split("?", 1).join()) !== bare(path),
    decide: ({ config }) => invalid(404, `Nothing is here. The MCP endpoint is ${config.path}.`)
  },
  {
    id: "http.preflight",
    given: "OPTIONS from an invited origin, which a browser sends without credentials",
    outcome: "204, with the CORS headers",
    spec: security,
    when: ({ method, origin }) => origin === "invited" && method === "OPTIONS",
    decide: () => ({ _tag: "Preflight" })
  },
  {
    id: "http.authenticate",
    given: "A request that the endpoint's authorize or authenticate option has not seen yet",
    outcome: "Call it, and judge the request again",
    spec: Spec.authorization,
    when: ({ credentials }) => credentials === "unchecked",
    decide: () => ({ _tag: "Authenticate" })
  },
  {
    id: "http.denied",
    given: "A request that authorize or authenticate has refused",
    outcome: "Its status, with its challenge",
    spec: Spec.authorization,
    when: ({ credentials }) => credentials !== "accepted",
    decide: ({ credentials }) => {
      const { status, message, challenge } = credentials as Denial
      return {
        ...invalid(status, message),
        ...(challenge !== undefined && { headers: { "www-authenticate": challenge } })
      }
    }
  },
  {
    id: "http.content-type",
    given: "A POST whose Content-Type is not application/json",
    outcome: "415",
    spec: posting,
    when: ({ method, headers }) => method === "POST" && !isJson(headers["content-type"]),
    decide: ({ headers }) =>
      invalid(415, `The Content-Type must be application/json, not ${quote(headers["content-type"])}.`)
  },
  {
    id: "http.post",
    given: "A POST that names no HTTP+SSE stream, or any POST where HTTP+SSE is not hosted",
    outcome:
      "Judge its body as a frame. Use an event stream only if Accept allows one, and always if it allows no JSON",
    spec: posting,
    when: (event) => event.method === "POST" && (event.stream === undefined || !hostsSse(event)),
    decide: ({ headers: { accept = "*/*" } }) => {
      const events = takes(accept, "text/event-stream")
      return { _tag: "Read", events, json: !events || takes(accept, "application/json") }
    }
  },
  {
    id: "http.sse.post",
    given: "A POST to an open HTTP+SSE stream of the same caller",
    outcome: "202, and pass its body to that stream",
    spec: Spec.sse,
    when: ({ method, stream }) => method === "POST" && stream === "own",
    decide: () => ({ _tag: "PostSse" })
  },
  {
    id: "http.sse.unknown",
    given: "A POST to an HTTP+SSE stream that is unknown, has ended or is another caller's",
    outcome: "404",
    spec: Spec.sse,
    when: ({ method }) => method === "POST",
    decide: () => invalid(404, "The session is unknown or has ended. Open a new stream.")
  },
  {
    id: "http.draining",
    given: "A GET while the server shuts down",
    outcome: "503",
    spec: listening,
    when: ({ method, draining }) => method === "GET" && draining,
    decide: () => refuse(503, Code.InternalError, "The server is shutting down.")
  },
  {
    id: "http.sse.full",
    given: "A GET with no session or version header, where the HTTP+SSE streams have reached the sessions limit",
    outcome: "503",
    spec: Spec.sse,
    when: (event) => opensSse(event) && event.streams >= event.config.limits.sessions,
    decide: ({ config }) => refuse(503, Code.InternalError, overLimit("One more session", "sessions", config.limits))
  },
  {
    id: "http.sse.open",
    given: "A GET with no session or version header, where HTTP+SSE is hosted",
    outcome: "Open an HTTP+SSE stream",
    spec: Spec.sse,
    when: opensSse,
    decide: () => ({ _tag: "OpenSse" })
  },
  {
    id: "http.post-only",
    given: "Any method but POST, on an endpoint without sessions, or with a modern version header and no session id",
    outcome: "405, allowing POST and naming our versions",
    spec: Spec.http,
    when: (event) => !mayHaveSession(event),
    decide: (event) => notAllowed(event, "POST")
  },
  {
    id: "http.get",
    given: "A legacy GET",
    outcome: "Ask the session rules, and open the session's stream",
    spec: listening,
    when: ({ method }) => method === "GET",
    decide: () => ({ _tag: "Listen" })
  },
  {
    id: "http.delete",
    given: "A legacy DELETE",
    outcome: "Ask the session rules, end the session, and answer 204",
    spec: Spec.sessions,
    when: ({ method }) => method === "DELETE",
    decide: () => ({ _tag: "End" })
  },
  {
    id: "http.method",
    given: "A legacy request whose method is not POST, GET or DELETE",
    outcome: "405, allowing those three and naming our versions",
    spec: endpoint,
    when: otherwise,
    decide: (event) => notAllowed(event, "POST, GET, DELETE")
  }
]

/** Every rule. */
export const rules: ReadonlyArray<RuleInfo> = table

/** Judges one HTTP request. */
export const step = (event: Event): Ruling<Command> => ruleOn(table, event)
