/** Tells which revisions a server speaks, which hosts can reach it, and which versioning rules it breaks. */
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { type Answer, hasStatus, isDiscovery, listedIn, listing, statusOf } from "../machines/client/Answer.ts"
import { revisionsFor } from "../machines/client/ClientConfig.ts"
import { type ClientError, ConnectionFailed } from "../protocol/Errors.ts"
import { limitsOf } from "../protocol/Limits.ts"
import * as Revision from "../protocol/Revision.ts"
import { forOneClient } from "../client/Assembly.ts"
import * as Renewing from "../client/Renewing.ts"
import type { Finding, Options, Report, RuleInfo } from "./Api.ts"
import { methodOf } from "./Examiner.ts"
import { legacyRules } from "./LegacyRules.ts"
import { modernRules } from "./ModernRules.ts"
import { type Exchange, type Facts, sectionIn } from "./Rule.ts"
import * as Survey from "./Survey.ts"
import * as Watch from "./Watch.ts"
import { Transport } from "../services/Transport.ts"

export type { Finding, Options, Reach, Report, RuleInfo } from "./Api.ts"

const tables = { modern: modernRules, legacy: legacyRules }

/** The one rule of both eras. It needs no exchange of its own. */
const noise: RuleInfo = {
  id: "stdout.noise",
  severity: "MUST",
  spec: "2024-11-05/basic/transports#stdio",
  exchange: "Anything (on a stream)",
  message: "It writes something other than MCP messages to stdout.",
  fix: "Write banners and logs to stderr."
}

const sent = ({ method, twist }: Exchange, usual: string): string => [method ?? usual, twist].filter(Boolean).join(" ")

/** Every rule, in the order in which they are tried. */
export const rules: ReadonlyArray<RuleInfo> = /* @__PURE__ */ (() => [
  ...[...modernRules, ...legacyRules].map(({ id, severity, exchange, also, only, message, fix, spec, field }) => ({
    id,
    severity,
    exchange:
      sent(exchange, exchange.lists ? "A list request" : "A request") +
      (also ? `, then ${sent(also, "a list request")}` : "") +
      (only === undefined ? "" : ` (${only.name})`),
    message,
    fix,
    spec,
    ...(field !== undefined && { field })
  })),
  noise
])()

/** An answer in words. A server's own text stays out, because it may repeat a credential or a session id. */
const cameBack = (answer: Answer): string => {
  const { result, error, http, fault, unreadable, silence } = answer
  if (silence) return "no answer"
  if (fault !== undefined) return fault.message
  const listed = listedIn(answer)
  const versions = listed.length > 0 ? ` listing ${listing(listed)}` : ""
  const agreed = Revision.isVersion(result?.protocolVersion) ? ` with version ${result.protocolVersion}` : ""
  return [
    http && statusOf(http),
    unreadable && "a message that could not be read",
    error && `error ${error.code}${versions}`,
    result && (isDiscovery(answer) ? `a discover result${versions}` : `a result${agreed}`)
  ]
    .filter(Boolean)
    .join(", ")
}

/** Enough of a stray line to search the server's source for, and too little to hold a credential. */
const openingOf = (line: string): string => {
  const words = /^\W{0,2}[a-z]{1,15}( [a-z]{1,15})?(?=[ :\]]|$)/i.exec(line)?.[0]
  return `a line of ${line.length} characters${words ? ` that starts with ${JSON.stringify(words)}` : ""}`
}

/** Whether the answer is the server's own word on the request, and not a gateway's or none at all. */
const isConclusive = (answer: Answer): boolean =>
  (answer.silence ?? answer.fault ?? answer.unreadable) === undefined &&
  !hasStatus(answer, 401, 403, 407, 408, 429, 502, 503, 504)

const findingOf = ({ id, severity, message, fix }: Omit<RuleInfo, "exchange">, spec: string, evidence: string) =>
  ({ rule: id, severity, message, evidence, spec, fix }) satisfies Finding

/**
 * Checks the server behind the transport in context, which it connects to several times, one after another. It never
 * calls a tool. It fails as a client would if the server cannot be reached or agrees to no version.
 */
export const run: (options?: Options) => Effect.Effect<Report, ClientError, Transport> = Effect.fnUntraced(
  function* (options: Options = {}) {
    const given = yield* Transport
    if (given.kind === "stream" && !given.restartable) {
      const message = `A check connects several times, and the ${given.name} transport can be opened only once.`
      return yield* new ConnectionFailed({ message, trace: [] })
    }
    const wanted = revisionsFor({ mode: options.mode })
    const watch = yield* Watch.make(forOneClient(given), limitsOf(options.limits))
    const { modern, legacy, subjects, examiner, hosts, best } = yield* Survey.run(watch.transport, options)
    const findings: Array<Finding> = []
    const untested: Array<Report["untested"][number]> = []
    let stdioSection: string | undefined

    for (const era of ["modern", "legacy"] as const) {
      const revision = wanted.find((row) => row.era === era && [...modern, ...legacy].includes(row.version))
      if (revision === undefined) continue
      const subject = { ...subjects[era], revision }
      const facts: Facts = { version: revision.version, modern, legacy, http: subject.transport.kind === "exchange" }
      // A revision that has no published text, or one later than ours, has no rules to judge by.
      const section = sectionIn(noise, revision.version)
      if (section === undefined) continue
      stdioSection ??= era === "modern" ? `${revision.version}/basic/transports/stdio` : section
      for (const rule of tables[era]) {
        const spec = sectionIn(rule, revision.version)
        if (spec === undefined || rule.only?.has(facts) === false) continue
        if (findings.some((finding) => finding.rule === rule.unless)) continue
        for (const exchange of [rule.exchange, rule.also ?? []].flat()) {
          const answer = yield* examiner.ask(exchange, subject)
          if (answer === undefined) break
          const evidence = `${sent(exchange, methodOf(exchange, subject))} → ${cameBack(answer)}`
          if (isConclusive(answer) && !rule.broken(answer, facts)) continue
          if (isConclusive(answer)) findings.push(findingOf(rule, spec, evidence))
          else if (!(rule.silenceKeeps && answer.http === undefined)) untested.push({ rule: rule.id, evidence })
          break
        }
      }
    }

    const line = watch.noise()
    if (line !== undefined && stdioSection !== undefined) findings.push(findingOf(noise, stdioSection, openingOf(line)))
    return {
      revisions: [...modern, ...legacy],
      findings: ["MUST", "SHOULD"].flatMap((level) => findings.filter(({ severity }) => severity === level)),
      untested,
      hosts,
      transport: best?.transport ?? given.name,
      serverInfo: best?.serverInfo ?? null
    } satisfies Report
  },
  Effect.scoped,
  Renewing.untimed,
  // Each connection would warn again of what the report says once, and would quote the server in doing so.
  Effect.provideService(References.MinimumLogLevel, "Error")
)
