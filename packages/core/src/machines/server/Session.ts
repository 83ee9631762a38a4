/**
 * The legacy session: what a server does with a message once acceptance has found it to be legacy.
 *
 * The state is the session's record, or undefined when there is none. `open` makes one from `initialize`, and `step`
 * judges every later message against it: the session id, the version header, and the few requests whose whole effect
 * is to change the record.
 */
import type { Decision } from "../../protocol/Decision.ts"
import { fieldsOf, implementationOf, isLogLevel, logLevels, Meta, quote } from "../../protocol/Envelope.ts"
import { Header, type Headers, versionOf } from "../../protocol/Headers.ts"
import { Code, type JsonObject } from "../../protocol/JsonRpc.ts"
import { exceeds, type Limits, overLimit } from "../../protocol/Limits.ts"
import * as Revision from "../../protocol/Revision.ts"
import type { SessionRecord } from "../../protocol/SessionRecord.ts"
import { type Refusal, refuse, requestedOf } from "./Refusal.ts"
import { decisionOf, firstMatch, otherwise, type Rule, type RuleInfo, Spec } from "../Rule.ts"

/** A server's settings for sessions. */
export interface Config {
  /** The legacy revisions that it speaks, newest first. */
  readonly legacy: ReadonlyArray<Revision.Revision>
  /** The modern ones, if any. */
  readonly modern?: ReadonlyArray<Revision.Revision> | undefined
  /** Whether it serves HTTP without sessions. */
  readonly stateless: boolean
  /** The bound on what one session holds. */
  readonly limits: Pick<Limits, "sessionBytes">
}

/** The session that a message names, or that its stream has opened. Undefined when there is none. */
export type State = SessionRecord | undefined

/** A legacy message. */
export interface Event {
  /** `other` is a notification, a response, or an HTTP GET or DELETE. A batch is judged whole, then item by item. */
  readonly kind: "request" | "batch" | "other"
  /** The method of a request or a notification. */
  readonly method?: string | undefined
  /** Its params. */
  readonly params?: JsonObject | undefined
  /** Given on HTTP only. */
  readonly headers?: Headers | undefined
  /** The name that `authorize` gave the caller. */
  readonly caller?: string | undefined
}

/** What to do with the message. */
export type Command =
  | { readonly _tag: "Serve"; readonly revision: Revision.Revision }
  /** Answer with an empty result, once the state is stored. */
  | { readonly _tag: "Acknowledge" }
  | Refusal

/** The next state (the same object if nothing changed), what to do, and why. */
export interface Step {
  /** The record to store. */
  readonly state: State
  /** What to do with the message. */
  readonly command: Command
  /** The decision on the session and its version header, then the one on the message if it got that far. */
  readonly decisions: ReadonlyArray<Decision>
  /** Something to log, once in a session. */
  readonly warning?: string | undefined
}

interface Input {
  readonly config: Config
  readonly session: State
  readonly event: Event
  readonly header: string | undefined
}

interface Admitted extends Input {
  readonly revision: Revision.Revision
}

interface Move<Next> {
  readonly state: State
  readonly command: Next
  readonly warning?: string | undefined
}

type Admission = Move<Exclude<Command, { _tag: "Acknowledge" }>>

const rowOf = ({ legacy }: Config, version: string | undefined): Revision.Revision | undefined =>
  legacy.find((row) => row.version === version)

const serve = ({ config, session }: Input, version: string | undefined): Admission => ({
  state: session,
  command: { _tag: "Serve", revision: rowOf(config, version) ?? (config.legacy.at(-1) as Revision.Revision) }
})

const turnAway = ({ session }: Input, ...why: Parameters<typeof refuse>): Move<Refusal> => ({
  state: session,
  command: refuse(...why)
})

const badHeader = (input: Input, reason: string, what: string): Admission => {
  const supported = Revision.versions(input.config.legacy)
  const advice =
    input.session === undefined
      ? `Supported: ${supported.join(", ")}.`
      : `This session speaks ${input.session.version}.`
  const data = { reason, supported, requested: requestedOf(input.header) }
  return turnAway(
    input,
    400,
    Code.InvalidRequest,
    `The MCP-Protocol-Version header ${quote(input.header, 40)} ${what}. ${advice}`,
    data
  )
}

const needsSession = ({ config, event }: Input): boolean => event.headers !== undefined && !config.stateless

const isOnlyModern = ({ legacy, modern = [] }: Config, method = ""): boolean =>
  !legacy.some((row) => Revision.allows(row, method)) && modern.some((row) => Revision.allows(row, method))

const admissionRules: ReadonlyArray<Rule<Input, Admission>> = [
  {
    id: "session.unversioned",
    given: "A method that only our modern revisions have, such as server/discover, with no session and no version",
    outcome: "400, -32602, naming our modern versions",
    spec: Spec.meta,
    when: ({ config, session, event, header }) =>
      session === undefined &&
      header === undefined &&
      event.headers?.[Header.session] === undefined &&
      isOnlyModern(config, event.method),
    decide: (input) => {
      const versions = Revision.versions(input.config.modern ?? []).join(", ")
      return turnAway(
        input,
        400,
        Code.InvalidParams,
        `Invalid params._meta: "${Meta.version}" is missing. This server speaks ${versions}.`
      )
    }
  },
  {
    id: "session.id.missing",
    given: "No session id on HTTP",
    outcome: "400",
    spec: Spec.sessions,
    when: (input) => needsSession(input) && input.event.headers?.[Header.session] === undefined,
    decide: (input) =>
      turnAway(input, 400, Code.InvalidRequest, "The Mcp-Session-Id header is missing. Send initialize first.")
  },
  {
    id: "session.id.unknown",
    given:
      "A session that is unknown, expired or deleted, is another caller's, or has a version that we no longer speak",
    outcome: "404",
    spec: Spec.sessions,
    when: (input) =>
      needsSession(input) &&
      (input.session === undefined ||
        input.session.owner !== input.event.caller ||
        rowOf(input.config, input.session.version) === undefined),
    decide: (input) =>
      turnAway(input, 404, Code.InvalidRequest, "The session is unknown or has ended. Send initialize for a new one.")
  },
  {
    id: "session.uninitialized",
    given: "Anything but ping before initialize, on a stream",
    outcome: "-32600",
    spec: Spec.handshake,
    when: ({ session, event }) => session === undefined && event.headers === undefined && event.method !== "ping",
    decide: (input) =>
      turnAway(
        input,
        400,
        Code.InvalidRequest,
        "The server is not initialized. Send initialize first, or name a modern version in _meta if the server speaks one."
      )
  },
  {
    id: "session.header.missing",
    given: "No version header",
    outcome: "Serve the negotiated version, or 2025-03-26 where there is no session to tell",
    spec: Spec.legacyHeader,
    when: ({ header }) => header === undefined,
    decide: (input) => serve(input, input.session?.version ?? Revision.headerless)
  },
  {
    id: "session.header.agrees",
    given:
      "A version header with the negotiated version, or with no session any supported one. Equal copies count as one",
    outcome: "Serve it",
    spec: Spec.legacyHeader,
    field: "Some clients and proxies add the header a second time.",
    when: ({ config, session, header }) => (session ?? rowOf(config, header))?.version === header,
    decide: (input) => serve(input, input.header)
  },
  {
    id: "session.header.differs",
    given: "A version header with a supported legacy version that is not the negotiated one",
    outcome: "Serve the negotiated version, and warn once in the session",
    spec: Spec.legacyHeader,
    field: "Some clients send their own newest version, whatever was negotiated.",
    when: ({ config, header }) => rowOf(config, header) !== undefined,
    decide: (input) => {
      const session = input.session as SessionRecord
      const served = serve(input, session.version)
      const warning = `A client that negotiated ${session.version} sends the version header ${input.header}. It is served ${session.version}.`
      return session.warned ? served : { ...served, state: { ...session, warned: true }, warning }
    }
  },
  {
    id: "session.header.unsupported",
    given: "A version header with a date that we do not support in a session",
    outcome: "400, -32600, reason unsupported",
    spec: Spec.legacyHeader,
    when: ({ header }) => Revision.isVersion(header),
    decide: (input) => badHeader(input, "unsupported", "names an unsupported version")
  },
  {
    id: "session.header.malformed",
    given: "A version header that is not a YYYY-MM-DD date, or has unequal copies",
    outcome: "400, -32600, reason malformed",
    spec: Spec.legacyHeader,
    when: otherwise,
    decide: (input) => badHeader(input, "malformed", "is malformed: a version is one YYYY-MM-DD date")
  }
]

const tooLarge = (config: Config, record: SessionRecord): Refusal | undefined =>
  exceeds(JSON.stringify(record), config.limits.sessionBytes)
    ? refuse(413, Code.InvalidRequest, overLimit("The session", "sessionBytes", config.limits))
    : undefined

const record = (
  { config, session }: Input,
  change: (session: SessionRecord) => Partial<SessionRecord>
): Move<Command> => {
  const state = session && { ...session, ...change(session) }
  const refusal = state && tooLarge(config, state)
  return refusal === undefined ? { state, command: { _tag: "Acknowledge" } } : { state: session, command: refusal }
}

const isRequest = ({ event }: Input, method: string): boolean => event.kind === "request" && event.method === method

const messageRules: ReadonlyArray<Rule<Admitted, Move<Command>>> = [
  {
    id: "session.batch",
    given: "A batch, in any revision but 2025-03-26",
    outcome: "400, -32600",
    spec: Spec.batching,
    when: ({ event, revision }) => event.kind === "batch" && revision.features.batches !== true,
    decide: (input) =>
      turnAway(
        input,
        400,
        Code.InvalidRequest,
        `Version ${input.revision.version} has no batches. Send each message alone.`
      )
  },
  {
    id: "session.ping",
    given: "ping",
    outcome: "Answer it",
    spec: "2025-11-25/basic/utilities/ping#behavior-requirements",
    when: (input) => isRequest(input, "ping"),
    decide: ({ session }) => ({ state: session, command: { _tag: "Acknowledge" } })
  },
  {
    id: "session.set-level",
    given: "logging/setLevel",
    outcome: "Record the level, or -32602 if it is none",
    spec: Spec.logging,
    when: (input) => isRequest(input, "logging/setLevel"),
    decide: (input) => {
      const logLevel = input.event.params?.level
      return isLogLevel(logLevel)
        ? record(input, () => ({ logLevel }))
        : turnAway(input, 200, Code.InvalidParams, `"level" must be one of ${logLevels.join(", ")}.`)
    }
  },
  {
    id: "session.subscription",
    given: "resources/subscribe or resources/unsubscribe",
    outcome: "Record or drop the URI, or -32602 if there is none",
    spec: Spec.subscriptions,
    when: (input) => isRequest(input, "resources/subscribe") || isRequest(input, "resources/unsubscribe"),
    decide: (input) => {
      const uri = input.event.params?.uri
      if (typeof uri !== "string") return turnAway(input, 200, Code.InvalidParams, `"uri" must be a string.`)
      const added = input.event.method === "resources/subscribe" ? [uri] : []
      return record(input, ({ subscriptions }) => ({
        subscriptions: [...subscriptions.filter((other) => other !== uri), ...added]
      }))
    }
  },
  {
    id: "session.modern-method",
    given: "A method that only modern revisions have",
    outcome: "-32601",
    spec: Spec.eras,
    when: ({ event, revision }) => event.method !== undefined && !Revision.allows(revision, event.method),
    decide: (input) =>
      turnAway(
        input,
        200,
        Code.MethodNotFound,
        `Method not found: ${input.revision.version} has no ${input.event.method}.`
      )
  },
  {
    id: "session.serve",
    given: "Any other admitted message, even before notifications/initialized",
    outcome: "Serve it",
    spec: Spec.handshake,
    field: "On HTTP, a client's first request can overtake its notifications/initialized.",
    when: otherwise,
    decide: ({ session, revision }) => ({ state: session, command: { _tag: "Serve", revision } })
  }
]

/** Every rule: those on the session and its header, then those on the message. */
export const rules: ReadonlyArray<RuleInfo> = [...admissionRules, ...messageRules]

/** The record for an `initialize` that acceptance has given a version, or a refusal if it is too large to keep. */
export const open = (
  config: Config,
  version: string,
  { params, caller }: Pick<Event, "params" | "caller">
): SessionRecord | Refusal => {
  const session: SessionRecord = {
    version,
    capabilities: fieldsOf(params?.capabilities),
    clientInfo: implementationOf(params?.clientInfo),
    owner: caller,
    warned: false,
    subscriptions: []
  }
  return tooLarge(config, session) ?? session
}

/** Judges one message. */
export const step = (config: Config, session: State, event: Event): Step => {
  const header = event.headers === undefined ? undefined : versionOf(event.headers)
  const input = { config, session, event, header }
  const admission = firstMatch(admissionRules, input)
  const admitted = admission.decide(input)
  if (admitted.command._tag === "Refuse") {
    return {
      state: session,
      command: admitted.command,
      decisions: [decisionOf(admission, admitted.command.error.message)]
    }
  }
  const message = { config, session: admitted.state, event, header, revision: admitted.command.revision }
  const rule = firstMatch(messageRules, message)
  const { state, command } = rule.decide(message)
  const decisions = [decisionOf(admission, header ?? "no header"), decisionOf(rule, event.method ?? event.kind)]
  return { state, command, decisions, warning: admitted.warning }
}
