/** The machines that decide what a server takes on: messages against the work that it has, and HTTP requests. */
import type { Headers } from "mcp-negotiate"
import { Acceptance, type Admission, type HttpAdmission } from "mcp-negotiate/machines"
import { legacy, modern } from "./Alphabet.ts"
import type { Model, Transition } from "./Walk.ts"

const eras = ["dual", "modern", "legacy"] as const
const limits = { inFlight: 2, sessions: 2 }

/** Every way to pick one value for each field. */
const mixes = <A>(fields: { readonly [K in keyof A]: ReadonlyArray<A[K]> }): ReadonlyArray<A> =>
  Object.entries<ReadonlyArray<unknown>>(fields).reduce<ReadonlyArray<object>>(
    (partial, [key, values]) => partial.flatMap((some) => values.map((value) => ({ ...some, [key]: value }))),
    [{}]
  ) as ReadonlyArray<A>

/** The functions of the admission machine. */
type AdmissionSteps = Pick<typeof Admission, "frame" | "request" | "notification" | "handshake" | "outage">

type Parsed = Admission.Frame["parsed"]
type Single = Exclude<Parsed, { _tag: "Batch" }>

/** A server, and what one of its clients has under way. */
interface Node {
  readonly config: Admission.Config
  readonly place: "stream" | "session" | "bare http"
  readonly draining: boolean
  readonly running: ReadonlyArray<number>
  readonly hearing: number
  readonly sessions: number
}

type Event =
  | { readonly kind: "frame"; readonly parsed: Parsed; readonly batched: boolean }
  | { readonly kind: "request" | "responded"; readonly id: number }
  | { readonly kind: "notification"; readonly method: string }
  | { readonly kind: "initialize"; readonly ends: "answered" | "failed" }
  | { readonly kind: "heard" | "drain" | "expiry" | "outage" }

const jsonrpc = "2.0"
const cancelled = "notifications/cancelled"
const _meta = { "io.modelcontextprotocol/protocolVersion": modern, "io.modelcontextprotocol/clientCapabilities": {} }
const error = { code: -32600, message: "Invalid" }

const singles: ReadonlyArray<Single> = [
  ...[undefined, { _meta }].flatMap((params): ReadonlyArray<Single> => [
    { _tag: "Request", message: { jsonrpc, id: 1, method: "tools/list", params } },
    { _tag: "Request", message: { jsonrpc, id: 1, method: cancelled, params } },
    { _tag: "Notification", message: { jsonrpc, method: cancelled, params: { ...params, requestId: 1 } } },
    { _tag: "Notification", message: { jsonrpc, method: "notifications/other", params } }
  ]),
  { _tag: "Request", message: { jsonrpc, id: 1, method: "initialize", params: { protocolVersion: legacy } } },
  { _tag: "Response", message: { jsonrpc, id: 1, result: {} } },
  ...[{}, { limit: "messageBytes" } as const, { limit: "nesting" } as const].flatMap((limit) =>
    [false, true].map((response) => ({ _tag: "Invalid", id: 1, error, response, ...limit }) as const)
  )
]

const events: ReadonlyArray<Event> = [
  ...[false, true].flatMap((batched) => singles.map((parsed) => ({ kind: "frame", parsed, batched }) as const)),
  { kind: "frame", parsed: { _tag: "Batch", items: singles }, batched: false },
  ...[1, 2, 3].flatMap((id) => (["request", "responded"] as const).map((kind) => ({ kind, id }))),
  ...[cancelled, "notifications/initialized", "notifications/other"].map(
    (method) => ({ kind: "notification", method }) as const
  ),
  ...(["answered", "failed"] as const).map((ends) => ({ kind: "initialize", ends }) as const),
  ...(["heard", "drain", "expiry", "outage"] as const).map((kind) => ({ kind }))
]

const onFrame = (steps: AdmissionSteps, node: Node, parsed: Parsed, batched: boolean): Transition<Node> => {
  const { config, place } = node
  const message = parsed._tag === "Request" || parsed._tag === "Notification" ? parsed.message : undefined
  const isModern = message?.params?._meta !== undefined
  const mirrored = isModern ? { "mcp-protocol-version": modern, "mcp-method": message.method } : {}
  const { command, rule } = steps.frame({ config, parsed, headers: place === "stream" ? undefined : mirrored, batched })
  const refusal = command._tag === "Refuse" ? command : command._tag === "Settle" ? command.refusal : undefined
  const opens = isModern ? config.modern.length > 0 : message?.method === "initialize" && config.legacy.length > 0
  const isCancellation = place === "stream" && parsed._tag === "Notification" && message?.method === cancelled
  const laws = {
    "a batch never opens a session or serves a modern message": !(batched && opens) || command._tag !== "Accept",
    "a request or a notification that comes alone is not refused unjudged":
      message === undefined || batched || command._tag === "Accept" || isCancellation,
    "on a stream a cancellation of either era stops its request, and nothing else does":
      isCancellation === (command._tag === "Cancel" && command.id === 1),
    "a modern-only server takes no response and no batch":
      config.legacy.length > 0 || (command._tag !== "Settle" && command._tag !== "Split"),
    "a response ends its question, even if it cannot be read":
      config.legacy.length === 0 ||
      !(parsed._tag === "Response" || (parsed._tag === "Invalid" && parsed.response === true)) ||
      (command._tag === "Settle" && command.response.id === 1),
    "what is no message is refused, with 413 only for its size":
      parsed._tag !== "Invalid" || refusal?.status === (parsed.limit === "messageBytes" ? 413 : 400),
    "a refusal has an id if and only if it answers a request":
      refusal === undefined ||
      (refusal.id === 1) === (parsed._tag === "Request" || (parsed._tag === "Invalid" && parsed.response !== true))
  }
  return { node, rules: [rule], laws }
}

const loadOf = ({ config, place, draining }: Node, inFlight: number) => ({
  config,
  draining,
  onHttp: place !== "stream",
  group: place === "bare http" ? undefined : "group",
  inFlight
})

const onRequest = (steps: AdmissionSteps, node: Node, id: number): Transition<Node> => {
  const { place, draining, running } = node
  const [isTwin, isFull] = [running.includes(id), running.length >= limits.inFlight]
  const { command, rule } = steps.request({
    ...loadOf(node, running.length),
    duplicate: isTwin,
    message: { jsonrpc, id, method: "tools/call" }
  })
  const runs = command._tag === "Run"
  const laws = {
    "nothing starts while the server shuts down": !draining || !runs,
    "no two requests in flight share an id": !isTwin || !runs,
    "the requests in flight stay within the limit": !isFull || !runs,
    "a request is refused only for a reason": runs || draining || isTwin || isFull,
    "a refusal has its request's id, unless a running one has it too":
      runs || draining || command.id === (isTwin ? null : id),
    "only a session's request outlives its connection": !runs || command.detached === (place === "session")
  }
  const isCounted = runs && place !== "bare http" && !isTwin
  return { node: isCounted ? { ...node, running: [...running, id].sort((a, b) => a - b) } : node, rules: [rule], laws }
}

const onNotification = (steps: AdmissionSteps, node: Node, method: string): Transition<Node> => {
  const { place, hearing } = node
  const { command, rule } = steps.notification({
    ...loadOf(node, hearing),
    message: { jsonrpc, method, params: { requestId: 1 } }
  })
  const isFull = hearing >= limits.inFlight
  const laws = {
    "a cancellation is never refused, and reaches only its own stream or session":
      method !== cancelled ||
      (place === "bare http" ? command._tag === "Ignore" : command._tag === "Cancel" && command.group === "group"),
    "a notification is heard, unless HTTP has too many in hand":
      method === cancelled || command._tag === (isFull && place !== "stream" ? "Refuse" : "Hear"),
    "a notification gets no response": command._tag !== "Refuse" || command.id === undefined,
    "the user hears every notification but the handshake's":
      command._tag !== "Hear" || command.lifecycle === (method === "notifications/initialized")
  }
  return { node: command._tag === "Hear" && !isFull ? { ...node, hearing: hearing + 1 } : node, rules: [rule], laws }
}

const onInitialize = (steps: AdmissionSteps, node: Node, ends: "answered" | "failed"): Transition<Node> => {
  const { config, draining, sessions } = node
  const isFull = sessions >= limits.sessions
  const rulings = (["asked", isFull ? "full" : "stored", ends] as const).map((phase) =>
    steps.handshake({ config, id: 1, phase, draining })
  )
  const stop = rulings.findIndex(({ command }) => command._tag !== "Keep")
  const last = rulings[stop]?.command
  const laws = {
    "initialize leaves a session if and only if it gets a result":
      (last === undefined) === (ends === "answered" && !draining && !isFull),
    "a server that shuts down stores no session": !draining || stop === 0,
    "initialize that finds no room is told to try again":
      !(draining || isFull) || (last?._tag === "Refuse" && last.status === 503 && last.id === 1)
  }
  const rules = rulings.slice(0, last === undefined ? undefined : stop + 1).map(({ rule }) => rule)
  return { node: last === undefined && !isFull ? { ...node, sessions: sessions + 1 } : node, rules, laws }
}

const onOutage = (steps: AdmissionSteps, node: Node): Transition<Node> => {
  const { command, rule } = steps.outage(1)
  const laws = { "a store that is down costs no client its session": command.status === 503 && command.id === 1 }
  return { node, rules: [rule], laws }
}

const moved = (node: Node, change: Partial<Node>): Transition<Node> => ({
  node: { ...node, ...change },
  rules: [],
  laws: {}
})

export const admission = (steps: AdmissionSteps): Model<Node, Event> => ({
  starts: mixes({ era: eras, place: ["stream", "session", "bare http"] as const }).map((setting) => ({
    setting,
    node: {
      config: { ...Acceptance.configure(setting), limits },
      place: setting.place,
      draining: false,
      running: [],
      hearing: 0,
      sessions: 0
    }
  })),
  events: () => events,
  next: (node, event) => {
    switch (event.kind) {
      case "frame":
        return onFrame(steps, node, event.parsed, event.batched)
      case "request":
        return onRequest(steps, node, event.id)
      case "notification":
        return onNotification(steps, node, event.method)
      case "initialize":
        return onInitialize(steps, node, event.ends)
      case "outage":
        return onOutage(steps, node)
      case "responded":
        return moved(node, { running: node.running.filter((id) => id !== event.id) })
      case "heard":
        return moved(node, { hearing: Math.max(0, node.hearing - 1) })
      case "expiry":
        return moved(node, { sessions: Math.max(0, node.sessions - 1) })
      case "drain":
        return moved(node, { draining: true })
    }
  },
  key: ({ draining, running, hearing, sessions }) => JSON.stringify([draining, running, hearing, sessions]),
  name: ({ draining }) => (draining ? "draining" : "serving")
})

type Endpoint = Pick<HttpAdmission.Event, "config" | "draining" | "streams">
type HttpEvent = Omit<HttpAdmission.Event, keyof Endpoint> | "drain"

const json = "application/json"
const jsonTypes = [json, "Application/JSON; charset=utf-8"]
const methods = ["POST", "GET", "DELETE", "OPTIONS", "PUT"]

/** Who asks and where, with plain headers; then every mix of headers from a client that may ask. */
const httpEvents = (): ReadonlyArray<HttpEvent> => [
  "drain",
  ...mixes<Exclude<HttpEvent, "drain">>({
    method: methods,
    url: ["/mcp", "/mcp/", "/mcp?a=/b", "/mcp/x", "/"],
    headers: [{ "content-type": json }],
    isOurHost: [true, false],
    origin: ["ours", "invited", "foreign"],
    credentials: ["unchecked", "accepted", { status: 401, message: "Who?", challenge: "Bearer" }],
    stream: [undefined, "own"]
  }),
  ...mixes<Exclude<HttpEvent, "drain">>({
    method: methods,
    url: ["/mcp"],
    headers: mixes<Headers>({
      "content-type": [...jsonTypes, "application/jsonl", "text/plain", undefined],
      accept: [undefined, json, "text/event-stream", `${json}, text/event-stream`, "*/*"],
      "mcp-protocol-version": [undefined, modern, legacy],
      "mcp-session-id": [undefined, "s"]
    }),
    isOurHost: [true],
    origin: ["ours"],
    credentials: ["accepted"],
    stream: [undefined, "own", "unknown"]
  })
]

const httpLaws = (event: HttpAdmission.Event, command: HttpAdmission.Command): Transition<Endpoint>["laws"] => {
  const { config, method, url, headers, origin, credentials, draining, stream, streams } = event
  const { _tag } = command
  const refusal = _tag === "Refuse" ? command : undefined
  const isTrusted = event.isOurHost && origin !== "foreign"
  const isHere = url !== "/mcp/x" && url !== "/"
  const mayAsk = isTrusted && isHere && credentials === "accepted"
  const isServed = !["Refuse", "Preflight", "Authenticate"].includes(_tag)
  const isJsonPost = method === "POST" && jsonTypes.includes(headers["content-type"] ?? "")
  const [session, version] = [headers["mcp-session-id"], headers["mcp-protocol-version"]]
  const hasSessions = config.legacy.length > 0 && !config.stateless
  const hostsSse = config.legacy.length > 0 && config.sse
  const isModern = config.modern.length > 0 && version === modern && session === undefined
  return {
    "a foreign host or origin gets 403 and learns nothing else": isTrusted === (refusal?.status !== 403),
    "only the endpoint's path is answered": !isTrusted || isHere || refusal?.status === 404,
    "nothing is served without accepted credentials": !isServed || mayAsk,
    "credentials are checked once": _tag !== "Authenticate" || credentials === "unchecked",
    "a denial carries its challenge": refusal?.status !== 401 || refusal.headers?.["www-authenticate"] === "Bearer",
    "an invited page's preflight needs no credentials, and no other is answered":
      (_tag === "Preflight") === (isTrusted && isHere && method === "OPTIONS" && origin === "invited"),
    "only a POST of JSON carries a message": (_tag !== "Read" && _tag !== "PostSse") || isJsonPost,
    "a POST of JSON is read, even while the server shuts down, so that questions can be answered":
      !(mayAsk && isJsonPost && (stream === undefined || !hostsSse)) || _tag === "Read",
    "events go only to a client that accepts them": _tag !== "Read" || command.events === (headers.accept !== json),
    "a result is JSON unless its client accepts only events":
      _tag !== "Read" || command.json === (headers.accept !== "text/event-stream"),
    "an HTTP+SSE stream takes messages from its own caller alone":
      (_tag === "PostSse") === (mayAsk && isJsonPost && hostsSse && stream === "own"),
    "HTTP+SSE streams open only for its own clients, and stay within the limit":
      _tag !== "OpenSse" || (hostsSse && method === "GET" && !session && !version && streams < limits.sessions),
    "no stream opens while the server shuts down": !draining || (_tag !== "OpenSse" && _tag !== "Listen"),
    "only a legacy GET listens, and only a legacy DELETE ends a session":
      (_tag !== "Listen" && _tag !== "End") ||
      (hasSessions && !isModern && method === (_tag === "End" ? "DELETE" : "GET")),
    "a session can always be ended": !(mayAsk && hasSessions && session && method === "DELETE") || _tag === "End",
    "405 says what is allowed":
      refusal?.status !== 405 || refusal.headers?.allow === (hasSessions && !isModern ? "POST, GET, DELETE" : "POST")
  }
}

export const httpAdmission = (step: typeof HttpAdmission.step): Model<Endpoint, HttpEvent> => {
  const all = httpEvents()
  return {
    starts: mixes({ era: eras, stateless: [false, true], sse: [false, true] }).map((setting) => ({
      setting,
      node: {
        config: {
          ...Acceptance.configure(setting),
          stateless: setting.stateless,
          sse: setting.sse,
          path: "/mcp",
          limits
        },
        draining: false,
        streams: 0
      }
    })),
    events: () => all,
    next: (node, request) => {
      if (request === "drain") return { node: { ...node, draining: true }, rules: [], laws: {} }
      const event = { ...node, ...request }
      const { command, rule } = step(event)
      const opens = command._tag === "OpenSse" && node.streams < limits.sessions
      return {
        node: opens ? { ...node, streams: node.streams + 1 } : node,
        rules: [rule],
        laws: httpLaws(event, command)
      }
    },
    key: ({ draining, streams }) => `${draining} ${streams}`,
    name: ({ draining }) => (draining ? "draining" : "serving")
  }
}
