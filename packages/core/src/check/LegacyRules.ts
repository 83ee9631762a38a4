/** What a server that speaks a legacy revision owes its clients. */
import * as Predicate from "effect/Predicate"
import { hasCode, hasStatus, listedIn } from "../machines/client/Answer.ts"
import { implementationOf } from "../protocol/Envelope.ts"
import { Header } from "../protocol/Headers.ts"
import { Code } from "../protocol/JsonRpc.ts"
import { headerless } from "../protocol/Revision.ts"
import { type Exchange, future, onHttp, type Rule } from "./Rule.ts"

export const early: Exchange = { on: "modern", twist: "from a modern host, with no initialize" }

const newerOffer: Exchange = { on: "opening", method: "initialize", version: future, twist: `offering ${future}` }

const handshake = "2024-11-05/basic/lifecycle#initialization"
const negotiation = "2024-11-05/basic/lifecycle#version-negotiation"
const versionHeader = "2025-06-18/basic/transports#protocol-version-header"
const sessions = "2025-03-26/basic/transports#session-management"

export const legacyRules: ReadonlyArray<Rule> = [
  {
    id: "initialize.not-required",
    severity: "SHOULD",
    spec: handshake,
    field:
      "The handshake must come first, but no sentence tells a server to enforce that, so this is only a warning. " +
      "On Streamable HTTP a server without sessions cannot know.",
    exchange: early,
    only: { name: "legacy-only, on a stream", has: ({ modern, http }) => modern.length === 0 && !http },
    silenceKeeps: true,
    message: "It serves a request before initialize, so a modern host's call would run with no version agreed.",
    fix: "Answer everything but ping with an error until initialize has come.",
    broken: ({ result }) => result !== undefined
  },
  {
    id: "initialize.echoes-unknown",
    severity: "MUST",
    spec: negotiation,
    exchange: newerOffer,
    message: "It agrees to a version that it cannot know, so its other agreements prove nothing either.",
    fix: "Echo an offer only if it is in a fixed list. Otherwise answer with the newest version of that list.",
    broken: ({ result }) => result?.protocolVersion === future
  },
  {
    id: "initialize.no-counter-offer",
    severity: "MUST",
    spec: negotiation,
    exchange: newerOffer,
    message: "It refuses a newer offer and names no version, so a newer host cannot step down.",
    fix: "Answer with a result that holds its newest legacy version.",
    broken: (answer) => answer.result === undefined && listedIn(answer).length === 0
  },
  {
    id: "initialize.refuses-with-list",
    severity: "SHOULD",
    spec: negotiation,
    field: "A counter-offer is a MUST, but the same page shows this refusal as an example, so it is only a warning.",
    exchange: newerOffer,
    message: "It refuses a newer offer with a list of versions, where hosts expect a counter-offer.",
    fix: "Answer with a result that holds its newest legacy version.",
    // A dual-era server may take the offer for a modern version, and those it must refuse.
    broken: (answer, { modern }) =>
      answer.error !== undefined &&
      listedIn(answer).length > 0 &&
      !(modern.length > 0 && hasCode(answer, Code.UnsupportedVersion))
  },
  {
    id: "initialize.not-newest",
    severity: "SHOULD",
    spec: negotiation,
    exchange: newerOffer,
    message: "Its counter-offer is older than the newest legacy version that it speaks.",
    fix: "Answer an unknown offer with its newest legacy version.",
    broken: ({ result }, { legacy }) => legacy.slice(1).some((older) => older === result?.protocolVersion)
  },
  {
    id: "initialize.incomplete",
    severity: "MUST",
    spec: handshake,
    exchange: newerOffer,
    message: "Its initialize result lacks capabilities, or a serverInfo with a name and a version.",
    fix: "Send protocolVersion, capabilities and serverInfo.",
    broken: ({ result }) =>
      result !== undefined &&
      !(Predicate.isObject(result.capabilities) && implementationOf(result.serverInfo) !== undefined)
  },
  {
    id: "session.disowned",
    severity: "MUST",
    spec: "2025-06-18/basic/lifecycle#operation",
    exchange: { on: "session", twist: "with the agreed version in the header" },
    only: onHttp,
    message: "It agrees to a version, then refuses a request that is made under it.",
    fix: "Check MCP-Protocol-Version against the same list that initialize uses.",
    broken: (answer) => hasStatus(answer, 400) && !hasCode(answer, Code.MethodNotFound)
  },
  {
    id: "header.unsupported",
    severity: "MUST",
    spec: versionHeader,
    exchange: { on: "session", headers: { [Header.version]: future }, twist: `with ${future} in the header` },
    only: onHttp,
    message: "An unsupported version header does not get status 400.",
    fix: "Refuse an MCP-Protocol-Version that it does not speak with 400 Bad Request.",
    broken: (answer) => !hasStatus(answer, 400)
  },
  {
    id: "header.malformed",
    severity: "MUST",
    spec: versionHeader,
    exchange: { on: "session", headers: { [Header.version]: "foobar" }, twist: "with foobar in the version header" },
    only: onHttp,
    message: "A version header that is no date does not get status 400.",
    fix: "Refuse an MCP-Protocol-Version that is not a YYYY-MM-DD date with 400 Bad Request.",
    broken: (answer) => !hasStatus(answer, 400)
  },
  {
    id: "header.required",
    severity: "SHOULD",
    spec: versionHeader,
    exchange: {
      on: "session",
      version: headerless,
      headers: { [Header.version]: undefined },
      twist: `at ${headerless}, with no version header`
    },
    only: {
      name: `Streamable HTTP, speaks ${headerless}`,
      has: ({ http, legacy }) => http && legacy.includes(headerless)
    },
    message: `It agrees to ${headerless}, then insists on a header that this revision does not have.`,
    fix: `Without the header, use the session's version, or else ${headerless}.`,
    broken: (answer) => hasStatus(answer, 400) && !hasCode(answer, Code.MethodNotFound)
  },
  {
    id: "session.missing",
    severity: "SHOULD",
    spec: sessions,
    exchange: { on: "session", headers: { [Header.session]: undefined }, twist: "without the session's id" },
    only: onHttp,
    message: "It requires a session id, but refuses a request without one with another status than 400.",
    fix: "Answer with 400 Bad Request. A 404 tells a host that its session has ended.",
    broken: ({ http }) => http !== undefined && http.status > 400
  },
  {
    id: "session.ended",
    severity: "MUST",
    spec: sessions,
    exchange: { on: "ended", twist: "in a session that DELETE has ended" },
    only: onHttp,
    message: "An ended session does not get status 404, which is what tells a host to initialize again.",
    fix: "Answer a session id that it does not hold with 404 Not Found.",
    broken: (answer) => !hasStatus(answer, 404)
  }
]
