/**
 * Version acceptance: which era a server takes a message to be in, and whether it serves that version.
 *
 * A message is modern if its `_meta` names a version, or if it has no session, is not `initialize`, and its header
 * names a modern one. Everything else is legacy, and goes on to the session rules. Each message is judged alone, so
 * this machine has no state: a probe, accepted or refused, leaves nothing behind.
 */
import * as Predicate from "effect/Predicate"
import type { Decision } from "../../protocol/Decision.ts"
import { isLogLevel, Meta, metaOf, quote } from "../../protocol/Envelope.ts"
import { decodeValue, Header, type Headers, nameOf, versionOf } from "../../protocol/Headers.ts"
import { Code, type JsonObject, type Notification, type Request } from "../../protocol/JsonRpc.ts"
import * as Revision from "../../protocol/Revision.ts"
import { type Refusal, refuse, requestedOf } from "./Refusal.ts"
import { decisionOf, firstMatch, otherwise, type Rule, type RuleInfo, Spec } from "../Rule.ts"

/** The revisions that a server speaks, newest first. */
export interface Config {
  /** Those that it serves per request. */
  readonly modern: ReadonlyArray<Revision.Revision>
  /** Those that it serves after `initialize`. */
  readonly legacy: ReadonlyArray<Revision.Revision>
}

/** Settings as a user gives them. */
export interface Settings {
  /** Default `dual`. */
  readonly era?: "dual" | Revision.Era | undefined
  /** The revisions to speak. Default: all known ones. */
  readonly revisions?: ReadonlyArray<Revision.Revision | string> | undefined
}

/** Fills in the defaults. Throws a `RangeError` when no revision is left. */
export const configure = ({ era = "dual", revisions = Revision.known }: Settings = {}): Config => {
  const rows = Revision.select(revisions).filter((row) => era === "dual" || row.era === era)
  if (rows.length === 0) throw new RangeError(`Era ${era} leaves none of the server's revisions to speak.`)
  return { modern: rows.filter((row) => row.era === "modern"), legacy: rows.filter((row) => row.era === "legacy") }
}

/** Where a message goes. */
export type Command =
  | { readonly _tag: "Modern"; readonly revision: Revision.Revision }
  /** Open a session at this revision. */
  | { readonly _tag: "Initialize"; readonly revision: Revision.Revision }
  /** Ask the session rules. */
  | { readonly _tag: "Legacy" }
  | Refusal

/** What to do, and why. */
export interface Step {
  /** Where the message goes. */
  readonly command: Command
  /** The rule that sent it there. */
  readonly decision: Decision
}

interface Input {
  readonly config: Config
  readonly method: string
  readonly params: JsonObject | undefined
  readonly isRequest: boolean
  readonly meta: JsonObject
  /** Undefined on a stream. */
  readonly headers: Headers | undefined
  readonly header: string | undefined
  /** The version in `_meta`, as it was written. */
  readonly named: unknown
  /** The modern revision that the message names, if we serve it. */
  readonly revision: Revision.Revision | undefined
}

const speaks = (rows: ReadonlyArray<Revision.Revision>): string => Revision.versions(rows).join(", ")

const unsupported = (
  listed: ReadonlyArray<Revision.Revision>,
  requested: unknown,
  message: string,
  reason: string
): Refusal =>
  refuse(400, Code.UnsupportedVersion, message, {
    supported: Revision.versions(listed),
    requested: requestedOf(requested),
    reason
  })

const notServed = ({ config, header, named = header }: Input, listed: ReadonlyArray<Revision.Revision>): Refusal => {
  const handshake = config.legacy.length > 0 ? ` per request, and ${speaks(config.legacy)} through initialize` : ""
  const message = `Unsupported protocol version ${quote(named)}. This server speaks ${speaks(config.modern)}${handshake}.`
  return unsupported(listed, named, message, "unsupported")
}

/** Whether the message names a modern revision that is older than each of ours. */
const isBehind = ({ config, header, named = header }: Input): boolean => {
  const theirs = typeof named === "string" ? Revision.find(named) : undefined
  return theirs?.era === "modern" && Revision.select([...config.modern, theirs]).at(-1) === theirs
}

const differs = (label: string, header: string | undefined, decoded: string | undefined, body: unknown): string =>
  header === undefined
    ? `the ${label} header is missing; the body has ${quote(body)}`
    : decoded === undefined
      ? `the ${label} header holds illegal characters or broken Base64`
      : `the ${label} header is ${quote(decoded)}, but the body has ${quote(body)}`

const mirrorFault = (label: string, header: string | undefined, body: string): string | undefined => {
  const decoded = header === undefined ? undefined : decodeValue(header)
  return decoded === body ? undefined : differs(label, header, decoded, body)
}

/** How the headers fail to mirror the body, if they do. The specification sets no header rules for notifications. */
const headerFault = ({ headers, header, named, method, params, isRequest }: Input): string | undefined => {
  if (headers === undefined || named === undefined || !isRequest) return undefined
  if (header !== named) return differs("MCP-Protocol-Version", header, header, named)
  const name = nameOf(method, params)
  return (
    mirrorFault("Mcp-Method", headers[Header.method], method) ??
    (name === undefined ? undefined : mirrorFault("Mcp-Name", headers[Header.name], name))
  )
}

const metaFault = ({ meta, named, isRequest }: Input): string | undefined => {
  if (!isRequest) return undefined
  if (named === undefined) return `"${Meta.version}" is missing`
  if (!Predicate.isObject(meta[Meta.capabilities])) return `"${Meta.capabilities}" is missing or is not an object`
  const level = meta[Meta.logLevel]
  return level === undefined || isLogLevel(level) ? undefined : `${quote(level)} is not a log level`
}

const modernRules: ReadonlyArray<Rule<Input, Command>> = [
  {
    id: "accept.legacy-only",
    given: "A modern message to a legacy-only server",
    outcome: "400, -32600: no modern code, so that clients fall back",
    spec: Spec.matrix,
    when: ({ config }) => config.modern.length === 0,
    decide: ({ config }) =>
      refuse(
        400,
        Code.InvalidRequest,
        `This server needs the initialize handshake. It speaks ${speaks(config.legacy)}.`
      )
  },
  {
    id: "accept.header-mismatch",
    given: "A version in _meta, and on HTTP a required header that is missing or differs from the body",
    outcome: "400, -32020",
    spec: Spec.validation,
    when: (input) => headerFault(input) !== undefined,
    decide: (input) => refuse(400, Code.HeaderMismatch, `Header mismatch: ${headerFault(input)}.`)
  },
  {
    id: "accept.malformed",
    given: "A version in _meta that is not a YYYY-MM-DD date",
    outcome: "400, -32022, reason malformed",
    spec: Spec.negotiation,
    when: ({ revision, named }) => revision === undefined && named !== undefined && !Revision.isVersion(named),
    decide: (input) =>
      unsupported(
        input.config.modern,
        input.named,
        `Malformed protocol version ${quote(input.named, 40)}: a version is a YYYY-MM-DD date. This server speaks ${speaks(input.config.modern)}.`,
        "malformed"
      )
  },
  {
    id: "accept.behind",
    given: "A modern version older than each of ours, on a server that also speaks legacy ones",
    outcome: "400, -32022, reason unsupported, listing our legacy versions too",
    spec: Spec.negotiation,
    field:
      "A client that knows none of our modern versions gives up on a list of those alone, though it could send initialize.",
    when: (input) => input.revision === undefined && input.config.legacy.length > 0 && isBehind(input),
    decide: (input) => notServed(input, [...input.config.modern, ...input.config.legacy])
  },
  {
    id: "accept.unsupported",
    given: "A version that is not served per request",
    outcome: "400, -32022, reason unsupported",
    spec: Spec.negotiation,
    when: ({ revision }) => revision === undefined,
    decide: (input) => notServed(input, input.config.modern)
  },
  {
    id: "accept.incomplete",
    given: "A required _meta field is missing or invalid",
    outcome: "400, -32602",
    spec: Spec.meta,
    when: (input) => metaFault(input) !== undefined,
    decide: (input) => refuse(400, Code.InvalidParams, `Invalid params._meta: ${metaFault(input)}.`)
  },
  {
    id: "accept.removed",
    given: "A request that the revision has removed, such as ping or initialize",
    outcome: "404, -32601",
    spec: Spec.versionHeader,
    field: "Clients still send notifications that were removed, and hang up on an error status, so those are served.",
    when: ({ revision, method, isRequest }) => isRequest && !Revision.allows(revision as Revision.Revision, method),
    decide: ({ config, revision, method }) =>
      refuse(
        404,
        Code.MethodNotFound,
        `Method not found: ${revision?.version} has no ${method}. This server speaks ${speaks([...config.modern, ...config.legacy])}.`
      )
  },
  {
    id: "accept.modern",
    given: "Any other modern message",
    outcome: "Serve it at its own version",
    spec: Spec.negotiation,
    when: otherwise,
    decide: ({ revision }) => ({ _tag: "Modern", revision: revision as Revision.Revision })
  }
]

const isInitialize = ({ method, isRequest }: Input): boolean => isRequest && method === "initialize"

const offered = ({ config, params }: Input): Revision.Revision | undefined =>
  config.legacy.find(({ version }) => version === params?.protocolVersion)

const legacyRules: ReadonlyArray<Rule<Input, Command>> = [
  {
    id: "accept.modern-only",
    given: "initialize, or a legacy version header, on a modern-only server",
    outcome: "400, -32022, with our versions in the message and in data",
    spec: Spec.eras,
    when: (input) =>
      input.config.modern.length > 0 &&
      input.config.legacy.length === 0 &&
      (isInitialize(input) || (input.header !== undefined && input.revision === undefined)),
    decide: (input) => {
      const requested = isInitialize(input) ? (input.params?.protocolVersion ?? "") : input.header
      const message =
        `Unsupported protocol version ${quote(requested, 40)}. This server speaks only ${speaks(input.config.modern)}, ` +
        "which has no initialize handshake. Upgrade the client, or put a bridge in front of the server."
      return unsupported(
        input.config.modern,
        requested,
        message,
        Revision.isVersion(requested) ? "unsupported" : "malformed"
      )
    }
  },
  {
    id: "accept.unversioned",
    given: "Any other legacy message to a modern-only server",
    outcome: "400, -32602, naming our versions",
    spec: Spec.meta,
    when: ({ config }) => config.legacy.length === 0,
    decide: ({ config }) =>
      refuse(
        400,
        Code.InvalidParams,
        `Invalid params._meta: "${Meta.version}" is missing. This server speaks ${speaks(config.modern)}.`
      )
  },
  {
    id: "accept.no-offer",
    given: "initialize with no protocolVersion string",
    outcome: "400, -32602, naming our versions",
    spec: Spec.handshake,
    when: (input) => isInitialize(input) && typeof input.params?.protocolVersion !== "string",
    decide: ({ config }) =>
      refuse(
        400,
        Code.InvalidParams,
        `initialize needs a "protocolVersion". This server speaks ${speaks(config.legacy)}.`,
        {
          supported: Revision.versions(config.legacy)
        }
      )
  },
  {
    id: "accept.echo",
    given: "initialize with a legacy version that we speak, whatever its header says",
    outcome: "Open a session at that version",
    spec: Spec.legacyNegotiation,
    when: (input) => isInitialize(input) && offered(input) !== undefined,
    decide: (input) => ({ _tag: "Initialize", revision: offered(input) as Revision.Revision })
  },
  {
    id: "accept.counter",
    given: "initialize with any other version",
    outcome: "Open a session at our newest legacy version",
    spec: Spec.legacyNegotiation,
    when: isInitialize,
    decide: ({ config }) => ({ _tag: "Initialize", revision: config.legacy[0] as Revision.Revision })
  },
  {
    id: "accept.legacy",
    given: "Any other legacy message",
    outcome: "Ask the session rules",
    spec: Spec.eras,
    when: otherwise,
    decide: () => ({ _tag: "Legacy" })
  }
]

const isModern = ({ named, method, headers, header, revision }: Input): boolean =>
  named !== undefined ||
  (header !== undefined &&
    method !== "initialize" &&
    headers?.[Header.session] === undefined &&
    (revision !== undefined || Revision.known.some((row) => row.version === header && row.era === "modern")))

/** Every rule: those for modern messages, then those for legacy ones. */
export const rules: ReadonlyArray<RuleInfo> = [...modernRules, ...legacyRules]

/** Judges one message. `headers` is given on HTTP only. */
export const step = (config: Config, message: Request | Notification, headers?: Headers): Step => {
  const { method, params } = message
  const meta = metaOf(params)
  const named = meta[Meta.version]
  const header = headers === undefined ? undefined : versionOf(headers)
  const version = named === undefined ? header : named
  const revision = config.modern.find((row) => row.version === version)
  const input = { config, method, params, isRequest: "id" in message, meta, headers, header, named, revision }
  const rule = firstMatch(isModern(input) ? modernRules : legacyRules, input)
  const command = rule.decide(input)
  return { command, decision: decisionOf(rule, command._tag === "Refuse" ? command.error.message : method) }
}

/** The HTTP status of a modern request that was accepted and then failed with this code. */
export const statusOf = (code: number): number =>
  code === Code.MethodNotFound ? 404 : code === Code.MissingCapability || code === Code.HeaderMismatch ? 400 : 200
