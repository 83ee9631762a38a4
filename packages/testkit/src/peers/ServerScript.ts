/** What a simulated server answers, apart from how the answer travels. It follows the specification, then its quirks. */
import type { Headers, JsonObject } from "mcp-negotiate"
import * as Spec from "../Spec.ts"
import { find, type Moment, type Quirk, type Reaction, type Wording } from "./ServerQuirk.ts"

export interface Reply {
  readonly status: number
  readonly headers?: Readonly<Record<string, string>> | undefined
  readonly message?: JsonObject | undefined
  readonly text?: string | undefined
  /** A handler wrote it, so it keeps its id. */
  readonly handled?: true
  /** Its event stream stays open and empty. */
  readonly empty?: true
}

type Outcome = Reply | "silence" | "exit"

/** What one process remembers. Each HTTP request gets a new one. */
export interface Process {
  initialized?: boolean
  era?: "legacy" | "modern"
  wedged?: boolean
  served?: boolean
  /** It has been replaced, and exits once it has answered. */
  retired?: boolean
}

export interface Script {
  readonly answer: (message: Spec.Message, process: Process, headers?: Headers) => Outcome
  /** Ends a session, as DELETE does. */
  readonly end: (headers: Headers) => Reply
}

const info = { name: "simulated", version: "1" }
const capabilities = { tools: {} }
const tools = [{ name: "echo", inputSchema: { type: "object", properties: { text: { type: "string" } } } }]

const isFailure = (quirk: Quirk): quirk is Extract<Quirk, { _tag: "Error" }> =>
  quirk._tag === "Error" && quirk.afterRunning === true

export const make = (
  initial: ReadonlyArray<string>,
  quirks: ReadonlyArray<Quirk>,
  onRun: (text: string) => void
): Script => {
  const has = <Tag extends Quirk["_tag"]>(tag: Tag) => find(quirks, tag)
  const omitted = new Set(quirks.flatMap((quirk) => (quirk._tag === "Omits" ? quirk.field : [])))
  const failures = quirks.filter(isFailure)
  const used = new Map<Reaction, number>()
  const sessions = new Map<string, unknown>()
  let [modern, legacy] = [Spec.ofEra(initial, "modern"), Spec.ofEra(initial, "legacy")]
  let minted = 0
  let ran = 0
  let losesFirst = has("LosesSession")?.after === 0

  const result = ({ id }: Spec.Message, body: JsonObject): Reply => ({
    status: 200,
    message: {
      jsonrpc: "2.0",
      id,
      result: Object.fromEntries(Object.entries(body).filter(([key]) => !omitted.has(key)))
    }
  })
  const error = (
    { id = null }: Spec.Message,
    status: number,
    code: number,
    message: string,
    data?: unknown
  ): Reply => ({
    status: status === 200 ? status : (has("WrongStatus")?.status ?? status),
    message: { jsonrpc: "2.0", id, error: { code, message, data } }
  })
  const listed = () => has("Lists")?.versions ?? modern
  const unsupported = (request: Spec.Message, requested: unknown): Reply =>
    has("NamesNoVersions")
      ? error(request, 400, -32022, "Unsupported version")
      : error(request, 400, -32022, `Unsupported version; use ${listed().join(", ")}`, {
          supported: listed(),
          requested
        })

  const work = ({ method, params }: Spec.Message, process: Process): JsonObject | undefined => {
    if (method === "tools/list") return { tools }
    if (method !== "tools/call") return undefined
    const text = typeof params?.arguments?.text === "string" ? params.arguments.text : ""
    onRun(text)
    if (has("RunsTwice")) onRun(text)
    ran++
    for (const quirk of quirks) {
      if (!("after" in quirk) || quirk.after !== ran) continue
      sessions.clear()
      if (quirk._tag !== "Redeploys") continue
      modern = Spec.ofEra(quirk.versions, "modern")
      legacy = Spec.ofEra(quirk.versions, "legacy")
      Object.assign(process, { initialized: false, era: undefined, retired: quirk.live !== true })
    }
    return { content: [{ type: "text", text }] }
  }

  const serveModern = (request: Spec.Message, process: Process, headers?: Headers): Reply => {
    const { method, params } = request
    const claim = Spec.claimOf(request)
    if (claim === undefined && (method === "initialize" || !Spec.isModern(headers?.[Spec.versionHeader]))) {
      return unsupported(request, params?.protocolVersion)
    }
    if (claim === undefined) return error(request, 400, -32602, "The request names no version")
    const sticks = headers === undefined ? has("Sticks") : undefined
    if (sticks?.strict || (sticks && method !== "server/discover")) process.era = "modern"
    if (headers !== undefined && !has("IgnoresHeaderMismatch")) {
      const named = method !== "tools/call" || headers["mcp-name"] === params?.name
      if (headers[Spec.versionHeader] !== claim || headers["mcp-method"] !== method || !named) {
        return error(request, 400, -32020, "A header is missing or differs from the body")
      }
    }
    const trusts = has("ServesAnyVersion") ?? (process.served && has("ChecksVersionOnce"))
    if (!modern.some((version) => version === claim) && !trusts) return unsupported(request, claim)
    process.served ||= method !== "server/discover"
    if (params?._meta?.[Spec.capabilitiesKey] === undefined && !has("ServesIncompleteMeta")) {
      return error(request, 400, -32602, "No capabilities")
    }
    const body = method === "server/discover" ? { supportedVersions: listed(), capabilities } : work(request, process)
    if (body === undefined) return error(request, 404, -32601, `No such method in ${modern.join(", ")}`)
    return result(request, {
      resultType: "complete",
      ...body,
      ...(method === "tools/call" ? {} : { ttlMs: 0, cacheScope: "private" }),
      _meta: { "io.modelcontextprotocol/serverInfo": info }
    })
  }

  const handshake = (request: Spec.Message, process: Process, headers?: Headers): Reply => {
    const offer = request.params?.protocolVersion
    if (typeof offer !== "string") return error(request, 400, -32602, "No offer")
    const spoken = legacy.some((version) => version === offer) || has("EchoesAnyVersion") !== undefined
    const refuses = has("RefusesOffer")
    if (!spoken && refuses) {
      const data = refuses.listing ? { supported: legacy, requested: offer } : undefined
      return error(request, 200, -32602, "Unsupported protocol version", data)
    }
    process.initialized = true
    if (has("Sticks")) process.era = "legacy"
    const version = spoken ? offer : (has("CounterOffers")?.version ?? legacy[0])
    const reply = result(request, { protocolVersion: version, capabilities, serverInfo: info })
    if (headers === undefined || has("Stateless")) return reply
    const session = `simulated-${++minted}`
    sessions.set(session, version)
    return { ...reply, headers: { [Spec.sessionHeader]: session } }
  }

  const sessionFault = (request: Spec.Message, headers: Headers): Reply | undefined => {
    const { [Spec.sessionHeader]: session, [Spec.versionHeader]: version } = headers
    const refuse = (status: number, usual: number, text: string, { code = usual, id, data }: Wording = {}): Reply =>
      code === null ? { status, text } : error(id === "own" ? request : { id }, status, code, text, data)
    if (!has("Stateless")) {
      if (session === undefined) return refuse(400, -32000, "No session")
      if (!sessions.has(session) && !has("ServesAnySession")) {
        const own = has("RefusesSession")?.fresh && sessions.size > 0 ? undefined : has("RefusesSession")
        return refuse(own?.status ?? 404, -32001, "Unknown session", own)
      }
    }
    if (version === undefined && has("RequiresVersionHeader")) return refuse(400, -32000, "No version header")
    if (version === undefined || has("IgnoresVersionHeader")) return undefined
    if (!legacy.includes(version)) return refuse(400, -32000, "Bad version header", has("RefusesHeader"))
    const differs = has("RefusesHeader")?.exact && version !== (sessions.get(session ?? "") ?? version)
    return differs ? error(request, 400, -32020, "Not the agreed version") : undefined
  }

  const serveLegacy = (request: Spec.Message, process: Process, headers?: Headers): Reply => {
    if (request.method === "initialize") return handshake(request, process, headers)
    if (losesFirst && request.method === "tools/call" && sessions.size > 0) {
      losesFirst = false
      sessions.clear()
    }
    const fault = headers && sessionFault(request, headers)
    if (fault !== undefined) return fault
    if (request.method === "ping") return result(request, {})
    const ready = headers !== undefined || process.initialized || has("RunsUninitialized")
    const body = ready ? work(request, process) : undefined
    return body === undefined ? error(request, 200, -32601, "Method not found") : result(request, body)
  }

  const serve = (request: Spec.Message, process: Process, headers?: Headers): Reply => {
    const byHeader = headers?.[Spec.sessionHeader] === undefined && Spec.isModern(headers?.[Spec.versionHeader])
    const asModern = Spec.claimOf(request) !== undefined || (byHeader && request.method !== "initialize")
    if (asModern && process.era === "legacy" && has("Sticks")?.strict) {
      return error(request, 400, -32600, "This connection is a legacy one")
    }
    const era = process.era ?? (legacy.length === 0 || (asModern && modern.length > 0) ? "modern" : "legacy")
    return (era === "modern" ? serveModern : serveLegacy)(request, process, headers)
  }

  const isDue = (reaction: Reaction): boolean => (used.get(reaction) ?? 0) < (reaction.times ?? Infinity)
  const spend = (reaction: Reaction): unknown => used.set(reaction, (used.get(reaction) ?? 0) + 1)

  /** Serves a request, and if that ran the tool, lets its handler fail. */
  const handle = (request: Spec.Message, process: Process, now: Record<Moment, boolean>, headers?: Headers): Reply => {
    const before = ran
    const reply = serve(request, process, headers)
    const failure = ran === before ? undefined : failures.find((quirk) => now[quirk.on] && isDue(quirk))
    if (failure === undefined) return reply
    const { code, data, status = 400 } = failure
    const isChecked = Spec.claimOf(request) !== undefined || (headers && status === 400) || data?.supported
    if (isChecked && (code === -32022 || code === -32020)) return reply
    spend(failure)
    // The words are those of a refusal, since no client may go by them.
    const error = { code, message: "Session not initialized", data }
    return { status, message: { jsonrpc: "2.0", id: request.id, error }, handled: true }
  }

  const react: Script["answer"] = (request, process, headers) => {
    if (process.wedged) return "exit"
    if (request.id === undefined || request.method === undefined) return { status: 202 }
    const [probe, initialize] = [request.method === "server/discover", request.method === "initialize"]
    const early = !initialize && !process.initialized && headers?.[Spec.sessionHeader] === undefined
    const call = !probe && !initialize
    const unversioned = call && Spec.claimOf(request) === undefined
    const mixed = initialize && Spec.isModern(headers?.[Spec.versionHeader])
    const now: Record<Moment, boolean> = { probe, initialize, early, call, unversioned, mixed, any: true }
    if (headers === undefined && (early || probe) && has("Wedges")) {
      process.wedged = true
      return "silence"
    }
    const reaction = quirks.find(
      (quirk): quirk is Reaction =>
        "on" in quirk &&
        now[quirk.on] &&
        isDue(quirk) &&
        !isFailure(quirk) &&
        (quirk._tag !== "Status" || headers !== undefined)
    )
    if (reaction === undefined) return handle(request, process, now, headers)
    spend(reaction)
    switch (reaction._tag) {
      case "Error": {
        const { id = request.id, status = 400, code, data } = reaction
        // The schema requires this member, and a client may take a -32022 without it for no modern error.
        const requested = Spec.claimOf(request) ?? request.params?.protocolVersion ?? headers?.[Spec.versionHeader]
        return error(
          { id },
          status,
          code,
          "Refused",
          code === -32022 && data ? { ...data, requested: data.requested ?? requested } : data
        )
      }
      case "Result":
        return result({ id: reaction.id ?? request.id }, reaction.result)
      case "Status":
        if (reaction.afterRunning) serve(request, process, headers)
        return { status: reaction.status, headers: reaction.headers, text: reaction.body }
      case "Silent":
        return reaction.streams ? { status: 200, empty: true } : "silence"
      case "Exits":
        if (reaction.afterRunning) serve(request, process, headers)
        return "exit"
    }
  }

  /** A control that is refused just as a handler fails would be proof, so such a refusal gets another code. */
  const answer: Script["answer"] = (request, process, headers) => {
    const reply = react(request, process, headers)
    if (typeof reply === "string" || (request.method !== "ping" && request.method !== "tools/list")) return reply
    const { id, error: refusal } = (reply.message ?? {}) as Spec.Message
    const isAlike = failures.some(
      ({ code, status = 400 }) => code === refusal?.code && (!headers || status === reply.status)
    )
    return isAlike ? error({ id }, reply.status, -32099, "Refused") : reply
  }

  const end: Script["end"] = (headers) => {
    if (legacy.length === 0 || has("Stateless")) return { status: 405 }
    const fault = sessionFault({}, headers)
    if (fault === undefined) sessions.delete(headers[Spec.sessionHeader] ?? "")
    return fault ?? { status: 200 }
  }
  return { answer, end }
}
