/** What a server that speaks a modern revision owes its clients. */
import * as Predicate from "effect/Predicate"
import { type Answer, hasCode, hasStatus, isDiscovery, listedIn } from "../machines/client/Answer.ts"
import { Spec } from "../machines/Rule.ts"
import { implementationOf, Meta, metaOf } from "../protocol/Envelope.ts"
import { Header } from "../protocol/Headers.ts"
import { Code } from "../protocol/JsonRpc.ts"
import { headerless } from "../protocol/Revision.ts"
import { type Exchange, future, isSince, onHttp, type Rule, type Scope } from "./Rule.ts"

export const discover: Exchange = { on: "modern", method: "server/discover" }
const list: Exchange = { on: "modern", lists: true }
export const unsupported: Exchange = { on: "modern", version: future, twist: `at ${future}` }

const modernOnly: Scope = { name: "modern-only", has: ({ legacy }) => legacy.length === 0 }
const modernOnlyHttp: Scope = {
  name: "modern-only, Streamable HTTP",
  has: (facts) => modernOnly.has(facts) && facts.http
}

const discoverResult = "2026-07-28/server/discover#discoverresult"
const earlierHttp = "2026-07-28/basic/transports/streamable-http#earlier-streamable-http-revisions"

/** Whether it is refused with one of these codes and, on HTTP, with this status. */
const refuses = (answer: Answer, status: number, ...codes: ReadonlyArray<number>): boolean =>
  hasCode(answer, ...codes) && (answer.http === undefined || hasStatus(answer, status))

/** An intermediary that validates headers may refuse with a bare status. */
const refusesHeaders = (answer: Answer, ...others: ReadonlyArray<number>): boolean =>
  refuses(answer, 400, Code.HeaderMismatch, ...others) || (hasStatus(answer, 400) && answer.error === undefined)

export const modernRules: ReadonlyArray<Rule> = [
  {
    id: "discover.missing",
    severity: "MUST",
    spec: Spec.negotiation,
    exchange: discover,
    message: "It serves modern requests but not server/discover, so a host that probes takes it for a legacy server.",
    fix: "Answer server/discover with supportedVersions and capabilities.",
    broken: (answer) => !isDiscovery(answer)
  },
  {
    id: "discover.incomplete",
    severity: "MUST",
    spec: discoverResult,
    exchange: discover,
    unless: "discover.missing",
    message: "Its discover result lacks its capabilities, or the version that it has just served.",
    fix: "Put every modern version that it serves in supportedVersions, and send capabilities as an object.",
    broken: (answer, { version }) =>
      !listedIn(answer).includes(version) || !Predicate.isObject(answer.result?.capabilities)
  },
  {
    id: "discover.lists-unspoken",
    severity: "MUST",
    spec: discoverResult,
    exchange: discover,
    message: "It lists a revision that it did not agree to when that was offered.",
    fix: "List only the revisions that it serves.",
    // The oldest revisions have their own HTTP transport, which may well be at another URL.
    broken: (answer, { modern, legacy }) =>
      listedIn(answer).some((listed) => isSince(headerless, listed) && ![...modern, ...legacy].includes(listed))
  },
  {
    id: "discover.anonymous",
    severity: "SHOULD",
    spec: discoverResult,
    exchange: discover,
    unless: "discover.missing",
    message: "Its discover result does not say which server it is.",
    fix: `Put a name and a version in _meta["${Meta.serverInfo}"].`,
    broken: ({ result }) => implementationOf(metaOf(result)[Meta.serverInfo]) === undefined
  },
  {
    id: "result.untyped",
    severity: "MUST",
    spec: "2026-07-28/basic#result-responses",
    exchange: discover,
    also: list,
    message: "A modern result has no resultType.",
    fix: 'Add "resultType": "complete" to every final result.',
    broken: ({ result }) => result !== undefined && typeof result.resultType !== "string"
  },
  {
    id: "result.no-cache-hints",
    severity: "MUST",
    spec: "2026-07-28/server/utilities/caching#cacheable-results",
    exchange: discover,
    also: list,
    message: "A cacheable result lacks a valid ttlMs or cacheScope.",
    fix: 'Add both to discover, list and read results. "ttlMs": 0 with "cacheScope": "private" is always safe.',
    broken: ({ result }) =>
      result?.resultType === "complete" &&
      !(typeof result.ttlMs === "number" && result.ttlMs >= 0 && /^(public|private)$/.test(String(result.cacheScope)))
  },
  {
    id: "version.not-refused",
    severity: "MUST",
    spec: Spec.negotiation,
    exchange: unsupported,
    message: "A version that it cannot know does not get error -32022, so a newer host cannot step down.",
    fix: "Check the version in _meta on every request, and refuse an unknown one with -32022.",
    broken: (answer) => !hasCode(answer, Code.UnsupportedVersion)
  },
  {
    id: "version.unlisted",
    severity: "MUST",
    spec: Spec.negotiation,
    exchange: unsupported,
    unless: "version.not-refused",
    message: "Its -32022 does not list the version that it speaks.",
    fix: "Put its versions in error.data.supported.",
    broken: (answer, { version }) => !listedIn(answer).includes(version)
  },
  {
    id: "version.status",
    severity: "MUST",
    spec: Spec.versionHeader,
    exchange: unsupported,
    only: onHttp,
    unless: "version.not-refused",
    message: "Its -32022 does not come with status 400.",
    fix: "Send the error with 400 Bad Request.",
    broken: (answer) => !hasStatus(answer, 400)
  },
  {
    id: "version.checked-once",
    severity: "MUST",
    spec: "2026-07-28/basic#statelessness",
    exchange: {
      on: "modern",
      lists: true,
      version: future,
      twist: `at ${future}, after one at a version that it speaks`
    },
    only: { name: "on a stream", has: ({ http }) => !http },
    unless: "version.not-refused",
    message: "Once a connection has served a request, it serves later ones whatever version they name.",
    fix: "Check the version in _meta on every request, not only on the first.",
    broken: ({ result }) => result !== undefined
  },
  {
    id: "meta.incomplete",
    severity: "MUST",
    spec: Spec.meta,
    exchange: { on: "modern", without: Meta.capabilities, twist: "with no client capabilities in _meta" },
    message: "A request that lacks a required _meta field is not refused as invalid.",
    fix: "Refuse it with -32602, and on HTTP with status 400.",
    broken: (answer) => !refuses(answer, 400, Code.InvalidParams)
  },
  {
    id: "headers.version-differs",
    severity: "MUST",
    spec: Spec.versionHeader,
    exchange: { on: "modern", headers: { [Header.version]: future }, twist: `with ${future} in the header alone` },
    only: onHttp,
    message: "A version header that differs from the body is not refused as a mismatch.",
    fix: "Compare MCP-Protocol-Version with _meta, and refuse a difference with 400 and -32020.",
    // The header is unsupported as well as different, and the specification does not say which comes first.
    broken: (answer) => !refusesHeaders(answer, Code.UnsupportedVersion)
  },
  {
    id: "headers.version-missing",
    severity: "MUST",
    spec: Spec.versionHeader,
    exchange: { on: "modern", headers: { [Header.version]: undefined }, twist: "with no version header" },
    only: modernOnlyHttp,
    message: "A request with no version header is not refused as a mismatch.",
    fix: "Refuse it with 400 and -32020.",
    broken: (answer) => !refusesHeaders(answer)
  },
  {
    id: "headers.method-differs",
    severity: "MUST",
    spec: Spec.validation,
    exchange: { on: "modern", headers: { [Header.method]: "prompts/get" }, twist: "with another method in Mcp-Method" },
    only: onHttp,
    message: "An Mcp-Method header that differs from the body is not refused as a mismatch.",
    fix: "Compare Mcp-Method with the body's method, and refuse a difference with 400 and -32020.",
    broken: (answer) => !refusesHeaders(answer)
  },
  {
    id: "headers.method-missing",
    severity: "MUST",
    spec: Spec.validation,
    exchange: { on: "modern", headers: { [Header.method]: undefined }, twist: "with no Mcp-Method header" },
    only: onHttp,
    message: "A request with no Mcp-Method header is not refused as a mismatch.",
    fix: "Refuse it with 400 and -32020.",
    broken: (answer) => !refusesHeaders(answer)
  },
  {
    id: "method.unknown",
    severity: "MUST",
    spec: Spec.versionHeader,
    exchange: { on: "modern", method: "check/no-such-method" },
    only: onHttp,
    message: "An unknown method does not get 404 with error -32601, by which hosts tell it from a wrong URL.",
    fix: "Answer a method that it does not have with 404 and -32601.",
    broken: (answer) => !refuses(answer, 404, Code.MethodNotFound)
  },
  {
    id: "initialize.names-no-versions",
    severity: "SHOULD",
    spec: Spec.eras,
    exchange: { on: "opening", method: "initialize", twist: "from a legacy host" },
    only: modernOnly,
    silenceKeeps: true,
    message: "It names no versions when it refuses initialize, so the user of a legacy host cannot tell what is wrong.",
    fix: "Name its versions in the error's message and in data.supported.",
    // A body that is not JSON-RPC goes unread, and may name them.
    broken: ({ result, error, http }, { modern }) =>
      (result ?? http?.foreignContent) === undefined &&
      !modern.some((version) => JSON.stringify(error ?? {}).includes(version))
  },
  {
    id: "http.get",
    severity: "SHOULD",
    spec: earlierHttp,
    exchange: { on: "opening", method: "GET" },
    only: modernOnlyHttp,
    message: "A legacy host's GET does not get status 405.",
    fix: "Answer GET with 405 Method Not Allowed.",
    broken: (answer) => !hasStatus(answer, 405)
  },
  {
    id: "http.delete",
    severity: "SHOULD",
    spec: earlierHttp,
    exchange: { on: "opening", method: "DELETE" },
    only: modernOnlyHttp,
    message: "A legacy host's DELETE does not get status 405.",
    fix: "Answer DELETE with 405 Method Not Allowed.",
    broken: (answer) => !hasStatus(answer, 405)
  }
]
