/**
 * When a client owes agreement. The manual's rules promise to get past any number of harmless quirks and, since restarts
 * and retries are rationed, any one obstacle. A mishap that no client could get past costs the round of calls that meets
 * it, and no later one. This file knows those promises and nothing of how they are kept.
 */
import { find, type Quirk, quirksOn } from "../peers/ServerQuirk.ts"
import type { Run } from "../Simulation.ts"
import * as Spec from "../Spec.ts"
import { isInitialize, isProbe, wireOf } from "./Wire.ts"

type Weight = "harmless" | "obstacle" | "fatal"

// A restart waits a second time, and both waits must fit in a request's timeout.
export const longestWaitMs = 20_000

/** The versions that a scenario's client may use. */
export const versionsOf = ({ versions, opening }: Run["scenario"]["client"]): ReadonlyArray<string> =>
  opening === "pinned" ? versions.toSorted().slice(-1) : versions

/** Whether a quirk had no chance to act, so that the run would have been the same without it. */
const isDormant = (quirk: Quirk, run: Run): boolean => {
  const { link, server } = run.scenario
  const { sent } = wireOf(run)
  if (quirk._tag === "Status" && link === "stream") return true
  if ("on" in quirk) {
    return (quirk.on === "probe" && !sent.some(isProbe)) || (quirk.on === "initialize" && !sent.some(isInitialize))
  }
  if ("after" in quirk) return run.calls.reduce((sum, { runs }) => sum + runs, 0) < quirk.after
  return quirk._tag === "Lists" && !server.versions.some(Spec.isModern) && !find(server.quirks, "Redeploys")
}

/** How many rounds of this run may have had a call that was not answered. */
export const mayLose = (run: Run): number => {
  const { scenario, struck, settings, speed = 1 } = run
  const { link, client, server, rounds = [1], restartable = true, credentials = false, stored } = scenario
  const quirks = quirksOn(link, server).filter((quirk) => !isDormant(quirk, run))
  const [modern, legacy] = [Spec.ofEra(versionsOf(client), "modern"), Spec.ofEra(versionsOf(client), "legacy")]
  const onStream = link === "stream"

  // A handshake is one offer and one counter-offer, so a version that both speak can still be out of its reach.
  const shakesHands = (versions: ReadonlyArray<string>): boolean => {
    const theirs = Spec.ofEra(versions, "legacy")
    if (find(quirks, "RefusesOffer")) return Spec.mutual(legacy, theirs).length > 0
    return Spec.mutual(legacy.slice(0, 1), theirs).length > 0 || Spec.mutual(theirs.slice(0, 1), legacy).length > 0
  }
  const strict = onStream && find(quirks, "Sticks")?.strict === true
  const agrees = (versions: ReadonlyArray<string>): boolean => {
    if (modern.length === 0 || !versions.some(Spec.isModern)) return shakesHands(versions)
    const listed = Spec.ofEra(find(quirks, "Lists")?.versions ?? [], "legacy")
    return Spec.mutual(modern, versions).length > 0 || Spec.mutual(legacy, listed).length > 0
  }
  if (!agrees(server.versions) || (client.quirks ?? []).length > 0) return Infinity

  const guesses = modern.length > 0 && ((client.opening ?? "discover") !== "discover" || Spec.isModern(stored))
  const passesForLegacy = shakesHands(server.versions) && !strict
  // After an exit or a silence a client tries `initialize` first, which must either work or be refused as modern.
  const survivesDetour = legacy.length === 0 || server.versions.every(Spec.isModern) || passesForLegacy
  const given = (condition: boolean, weight: Weight = "obstacle"): Weight => (condition ? weight : "fatal")

  const ofReaction = (quirk: Extract<Quirk, { on: unknown }>): Weight => {
    const { on, times = Infinity } = quirk
    // No client has reason to send these, but a legacy one its calls.
    if (on === "mixed" || (on === "unversioned" && server.versions.every(Spec.isModern))) return "harmless"
    const alone = quirks.every((other) => other === quirk || !("on" in other))
    // With no sessions every call is early, so the reaction must be spent on a modern opening.
    const opensModern = modern.length > 0 && (stored === undefined || Spec.isModern(stored))
    const spent = times === 1 && alone && opensModern && struck.length === 0
    if (on === "early" && !onStream && find(quirks, "Stateless") && !spent) return "fatal"
    const opens = on === "probe" || (on === "early" && !guesses)
    const brief = times <= 2 && (on === "probe" || on === "initialize")
    switch (quirk._tag) {
      case "Error": {
        if (quirk.afterRunning) return "fatal"
        const { code, data, status = 400 } = quirk
        const listed = Spec.listOf({ error: { code, data } }) ?? []
        const honest = listed.length > 0 && listed.every((version) => server.versions.includes(version))
        if (code === -32022 && !listed.some(Spec.isModern)) {
          return given(opens && honest && !strict && Spec.mutual(legacy, listed).length > 0)
        }
        // A server that is modern to one probe and legacy to the next is owed nothing.
        if (code === -32022)
          return given(alone && on === "probe" && times === 1 && honest && Spec.mutual(modern, listed).length > 0)
        // A handler that has run could give an error with the id, so a second try is owed only if the control is
        // refused alike, and in time, and the version then changes.
        const calls = rounds[0] ?? 1
        const isLate = struck.some(
          ({ fault }) => fault._tag === "Delay" && fault.ms >= settings.probeTimeoutMs && fault.nth <= calls
        )
        const isConfirmed = times === Infinity || (times > calls && !server.versions.some(Spec.isModern))
        const mayHaveRun = quirk.id === undefined && (isLate || !isConfirmed)
        const refusesLazy = on === "early" && !onStream && status >= 400 && !mayHaveRun
        return given(!Spec.isModernError({ error: { code } }) && (opens || refusesLazy) && passesForLegacy, "harmless")
      }
      case "Result":
        return given(
          on === "probe" && quirk.id === undefined && !("supportedVersions" in quirk.result) && passesForLegacy,
          "harmless"
        )
      case "Status": {
        const { status, body = "", headers } = quirk
        // A call is sent again after 408 or 429 alone, since a 5xx may come when it has run.
        const isRetried = brief || (times <= 2 && status < 500)
        const waitMs = Number(headers?.["retry-after"] ?? 0) * 1000 * speed
        if (Spec.isTransient(status)) return given(isRetried && waitMs <= longestWaitMs)
        if (status === 307 || status === 308) return given(times <= 2 && headers?.location?.startsWith("/") === true)
        const refuses = status === 401 || status === 403 ? credentials : status >= 400 || (status < 300 && body === "")
        const refusesLazy = on === "early" && times === Infinity && [400, 404, 405].includes(status)
        return given(((opens && refuses) || refusesLazy) && passesForLegacy, "harmless")
      }
      case "Silent":
      case "Exits": {
        if (!onStream && "streams" in quirk && quirk.streams && on === "probe")
          return given(times === 1 || (!guesses && passesForLegacy))
        if (!onStream) return given(brief)
        const recovers = quirk._tag === "Exits" ? restartable : legacy.length > 0
        return given(opens && !guesses && recovers && (passesForLegacy || (times === 1 && survivesDetour)))
      }
    }
  }

  const ofQuirk = (quirk: Quirk): Weight => {
    if ("on" in quirk) return ofReaction(quirk)
    switch (quirk._tag) {
      case "Banner":
      case "RunsUninitialized":
      case "RefusesOffer":
      case "RefusesSession":
      case "RefusesHeader":
      case "Stateless":
      case "MislabelsReplies":
      case "IgnoresVersionHeader":
        return "harmless"
      case "StreamsReplies":
        return onStream || quirk.probeMs === undefined ? "harmless" : given(quirk.probeMs <= longestWaitMs)
      case "Omits":
        return given(quirk.field === "resultType")
      case "Sticks": {
        // Where only legacy versions are mutual, a process that the opening has made modern must be replaced.
        const misleads = (versions: ReadonlyArray<string>): boolean =>
          modern.length > 0 && versions.some(Spec.isModern) && Spec.mutual(modern, versions).length === 0
        return onStream && (strict || guesses) && misleads(server.versions) ? given(restartable) : "harmless"
      }
      case "Lists": {
        const listed = quirk.versions.filter(Spec.isDate)
        const complete = Spec.ofEra(server.versions, "modern").every((version) => listed.includes(version))
        const honest = listed.every((version) => server.versions.includes(version))
        return given(complete && honest && !find(quirks, "Redeploys"), "harmless")
      }
      case "SlowStart":
        return given(quirk.ms <= longestWaitMs && (!onStream || survivesDetour))
      case "CrashesAtStart":
        return onStream ? given(quirk.times === 1 && restartable && !guesses && survivesDetour) : "harmless"
      case "Wedges":
        return onStream ? given(restartable && !guesses && passesForLegacy) : "harmless"
      case "SseOnly":
        if (quirk.guarded && !onStream) return given(false)
        // The quirks of a stream come with it, and only some are promised there.
        return onStream ? "harmless" : given(passesForLegacy && !find(quirks, "CrashesAtStart") && struck.length === 0)
      case "LosesSession":
        return onStream ? "harmless" : "obstacle"
      case "Redeploys": {
        // Calls in flight when a process exits are lost, and on a stream only -32022 shows a swap that is live.
        const between = rounds.some((_, last) => rounds.slice(0, last + 1).reduce((a, b) => a + b) === quirk.after)
        const shows = quirk.live ? quirk.versions.every(Spec.isModern) : restartable && between
        return given(agrees(quirk.versions) && (!onStream || shows) && !disguised)
      }
      default:
        return "fatal"
    }
  }
  const disguised = quirks.some((quirk) => "on" in quirk)

  const ofFault = ({ fault, text }: Run["struck"][number]): Weight => {
    switch (fault._tag) {
      case "Split":
      case "Reorder":
        return "harmless"
      case "Delay":
        return fault.ms <= 500 ? "harmless" : given(fault.ms <= longestWaitMs && (!onStream || survivesDetour))
      case "Duplicate":
        if (!onStream && fault.to === "client") return "harmless"
        // A second copy of an error with no id of ours cannot be told from the next request's answer.
        return given(!quirks.some((quirk) => "id" in quirk && quirk.id !== undefined))
      default: {
        const method = fault.to === "server" && !onStream ? Spec.read(text)?.method : undefined
        const as = fault._tag === "Close" ? (fault.as ?? "network") : "network"
        if (as === "opaque") return given(method === "server/discover" && passesForLegacy)
        return given(as === "network" && (method === "server/discover" || method === "initialize"))
      }
    }
  }

  // What comes only so many times can spoil only so many rounds, if the server can then be reached afresh.
  const recovers = !onStream || restartable
  const timesOf = (quirk: Quirk): number | undefined => {
    if (!("on" in quirk) || quirk.times === undefined) return undefined
    // A modern error shows a modern server, and the specification has a client keep that for the life of the process.
    const posesAsModern = quirk._tag === "Error" && quirk.code === -32022 && !server.versions.some(Spec.isModern)
    if (posesAsModern && onStream && guesses && Spec.mutual(modern, Spec.listOf({ error: quirk }) ?? []).length > 0) {
      return undefined
    }
    // A refusal of a guess may look like this handler's failure, and then it cannot be told from one.
    return quirk._tag === "Error" && quirk.afterRunning && guesses ? quirk.times + 1 : quirk.times
  }
  const hardships = [
    ...quirks.map((quirk) => ({ weight: ofQuirk(quirk), times: timesOf(quirk) })),
    // A stream delivers in order, so one delay holds up every round.
    ...struck.map((hit) => ({ weight: ofFault(hit), times: onStream && hit.fault._tag === "Delay" ? undefined : 1 })),
    { weight: stored === undefined || modern.length === 0 ? "harmless" : given(survivesDetour), times: undefined }
  ].filter(({ weight }) => weight !== "harmless")
  const [only, another] = hardships
  if (another !== undefined) return Infinity
  return only?.weight === "fatal" ? ((recovers ? only.times : undefined) ?? Infinity) : 0
}
