/** Finds the revisions that a server speaks, by letting one `Client` after another try. */
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import { hasCode, isDiscovery, listedIn } from "../machines/client/Answer.ts"
import { configure } from "../machines/client/ClientConfig.ts"
import type { ClientError } from "../protocol/Errors.ts"
import { Code } from "../protocol/JsonRpc.ts"
import * as Revision from "../protocol/Revision.ts"
import * as Client from "../client/Client.ts"
import { Transport } from "../services/Transport.ts"
import type { Options, Reach } from "./Api.ts"
import * as Examiner from "./Examiner.ts"
import { early } from "./LegacyRules.ts"
import { discover, unsupported } from "./ModernRules.ts"

export interface Survey extends Readonly<Record<Revision.Era, ReadonlyArray<string>>> {
  /** How to examine each era, at any of its revisions. */
  readonly subjects: Readonly<Record<Revision.Era, Omit<Examiner.Subject, "revision">>>
  readonly examiner: Examiner.Examiner
  readonly hosts: ReadonlyArray<Reach>
  readonly best: Client.Verdict | undefined
}

/** Each one costs a negotiation, and the list is the server's to write. */
const laterVersionsTried = 4

const lastRule = ({ trace }: ClientError): string => trace?.at(-1)?.rule ?? ""

/** Whether a failure is the server's answer to the offer, and not something that kept the offer from it. */
const isRefusal = (error: ClientError): boolean =>
  error._tag === "ConnectionFailed"
    ? !/\.(unreachable|unavailable)$/.test(lastRule(error))
    : ["VersionMismatch", "ProtocolViolation", "RpcError"].includes(error._tag)

const listOf = (verdict: Client.Verdict | undefined): string => {
  const listable = ["tools", "prompts", "resources"].find((name) => verdict?.capabilities?.[name] !== undefined)
  return `${listable ?? "tools"}/list`
}

const probeCaveat = ({ era, trace }: Client.Verdict): string | undefined => {
  if (era === "modern") return undefined
  if (trace.some(({ rule }) => rule === "closed.restart-legacy"))
    return "only if it restarts a server that the probe ends"
  const answered = trace.some(({ rule, sent }) => sent?.startsWith("server/discover") && !rule.startsWith("timer."))
  return answered ? undefined : "after its probe has timed out"
}

export const run: (transport: Transport, options: Options) => Effect.Effect<Survey, ClientError, Scope.Scope> =
  Effect.fnUntraced(function* (transport: Transport, options: Options) {
    const probeTimeoutMs = Duration.toMillis(options.probeTimeout ?? configure().probeTimeoutMs)
    let startMs = Infinity

    /** The client's scope closes before the next one opens, so two copies of a server never run at once. */
    const attempt = Effect.fnUntraced(
      function* (mode: string, deadline: Duration.Input | undefined) {
        const began = yield* Clock.currentTimeMillis
        const outcome = yield* Effect.result((yield* Client.make({ ...options, mode, deadline })).discover)
        startMs = Math.min(startMs, (yield* Clock.currentTimeMillis) - began)
        return outcome
      },
      Effect.scoped,
      Effect.provideService(Transport, transport)
    )

    const first = yield* attempt("auto", options.deadline)
    // A process that has died of both openings would only die again of each offer.
    if (Result.isFailure(first) && (!isRefusal(first.failure) || lastRule(first.failure) === "closed.gone")) {
      return yield* first.failure
    }
    const auto = Result.getOrUndefined(first)
    const verdicts = new Map(auto && [[auto.version, auto]])

    const tryEach = Effect.fnUntraced(function* (versions: ReadonlyArray<string>) {
      for (const version of versions.filter((version) => !verdicts.has(version))) {
        const outcome = yield* attempt(version, 10 * probeTimeoutMs + 2 * startMs)
        if (Result.isSuccess(outcome)) verdicts.set(version, outcome.success)
        // A modern server that ignores one handshake will ignore them all.
        else if (outcome.failure._tag === "TimedOut" && auto?.era === "modern" && verdicts.size === 1) return
        else if (!isRefusal(outcome.failure)) return yield* outcome.failure
      }
    })
    const spoken = (era: Revision.Era) => Revision.versions(Revision.select([...verdicts.keys()]), era)

    yield* tryEach(Revision.versions(Revision.known, "legacy"))
    const legacy = spoken("legacy")
    const session = verdicts.get(legacy[0] ?? "")
    const fallback =
      transport.kind === "exchange" && session?.transport !== transport.name ? transport.fallback : undefined
    const legacySubject = { transport: (session && fallback) ?? transport, list: listOf(session), discovers: false }

    // Whatever keeps a dual-era client from the modern era, a server is modern if it answers as only modern ones do.
    const examiner = yield* Examiner.make(options, probeTimeoutMs + 2 * startMs)
    const at = (version = Revision.newest.version): Examiner.Subject => ({
      transport,
      revision: Revision.find(version) ?? Revision.newest,
      list: listOf(auto ?? session),
      discovers: auto?.era === "modern"
    })
    const knownModern = Revision.versions(Revision.known, "modern")
    const inDoubt = auto?.era !== "modern" && legacySubject.transport === transport
    // A server that is behind the table is examined at the newest revision that it does not refuse.
    let subject = at(auto?.era === "modern" ? auto.version : undefined)
    // One that is ahead of the table is reached in the legacy era, and names its modern revisions only as it refuses.
    let named = Result.isFailure(first) && first.failure._tag === "VersionMismatch" ? first.failure.theirs : []
    for (const version of inDoubt ? knownModern : []) {
      const answer = (yield* examiner.ask(early, at(version))) ?? {}
      if (!hasCode(answer, Code.UnsupportedVersion)) {
        subject = at(version)
        break
      }
      named = [...named, ...listedIn(answer)]
    }
    const isModern =
      auto?.era === "modern" ||
      (inDoubt &&
        typeof (yield* examiner.ask(early, subject))?.result?.resultType === "string" &&
        hasCode((yield* examiner.ask(unsupported, subject)) ?? {}, Code.UnsupportedVersion))
    // First on its stream, as a newer host would send it: some servers check only until they have served a request.
    if (isModern) yield* examiner.ask(unsupported, subject)
    const discovery = (isModern ? yield* examiner.ask(discover, subject) : undefined) ?? {}

    const others = [...new Set([...(isModern ? knownModern : []), ...listedIn(discovery), ...named])]
      .filter((version) => Revision.find(version)?.era === "modern" && version !== subject.revision.version)
      .slice(0, laterVersionsTried)
    if (others.length > 0) yield* Effect.andThen(examiner.release, tryEach(others))

    const modern = Revision.versions(Revision.select([...spoken("modern"), ...(isModern ? [subject.revision] : [])]))
    if (Result.isFailure(first) && modern.length + legacy.length === 0) return yield* first.failure

    const overSse = legacySubject.transport === transport ? undefined : "only if it still has the HTTP+SSE transport"
    return {
      modern,
      legacy,
      examiner,
      subjects: {
        modern: { ...subject, discovers: isDiscovery(discovery) },
        legacy: legacySubject
      },
      hosts: [
        { host: "legacy", version: legacy[0] ?? null, caveat: overSse },
        {
          host: "dual-era",
          version: auto?.version ?? null,
          caveat: auto?.era === "legacy" ? (overSse ?? probeCaveat(auto)) : undefined
        },
        { host: "modern", version: modern[0] ?? null }
      ],
      best: auto ?? [...verdicts.values()][0]
    } satisfies Survey
  })
