/** When a server owes every call an answer. The simulated client tries nothing twice, so its own limits count too. */
import { type Quirk, targetOf } from "../peers/ClientQuirk.ts"
import { find } from "../peers/ServerQuirk.ts"
import type { Run } from "../Simulation.ts"
import * as Spec from "../Spec.ts"
import { longestWaitMs, versionsOf } from "./Reach.ts"

/** The version at which a faultless server would serve the simulated client. */
const meetingOf = ({ client, server }: Run["scenario"]): string | undefined => {
  const [ours, theirs] = [versionsOf(client), Spec.ofEra(server.versions, "legacy")]
  const [modern, legacy] = [Spec.ofEra(ours, "modern"), Spec.ofEra(ours, "legacy")]
  const shaken = Spec.mutual(legacy.slice(0, 1), theirs)[0] ?? Spec.mutual(theirs.slice(0, 1), legacy)[0]
  if (modern.length === 0 || !server.versions.some(Spec.isModern)) return shaken
  const fallsBack = find(client.quirks ?? [], "FallsBackOnModernError") && !server.versions.includes(modern[0] ?? "")
  return fallsBack ? shaken : Spec.mutual(modern, server.versions)[0]
}

export const isOwed = ({ scenario, struck }: Run): boolean => {
  const { link, client, server } = scenario
  const version = meetingOf(scenario)
  if (version === undefined) return false
  const [onStream, isModern] = [link === "stream", Spec.isModern(version)]
  const modern = Spec.ofEra(versionsOf(client), "modern")
  // A lazy call is the first thing that the server sees, and must be sound to get the right refusal.
  const bendsOpening = client.opening === "lazy" && modern.length > 0

  const isHarmless = (quirk: Quirk): boolean => {
    const bendsCall = targetOf(quirk) === "tools/call"
    switch (quirk._tag) {
      case "Header":
        if (onStream || !bendsCall) return true
        if (quirk.name === Spec.sessionHeader) return isModern && quirk.value === null
        if (isModern || bendsOpening) return false
        if (quirk.name !== Spec.versionHeader) return quirk.value === null
        return quirk.value === null
          ? !Spec.mayRequireHeader(server.versions)
          : Spec.ofEra(server.versions, "legacy").includes(quirk.value)
      case "Meta":
        return !bendsCall || (!isModern && !bendsOpening)
      case "AlsoSends":
        return quirk.method !== "initialize"
      case "AlsoRequests":
        return onStream || isModern || quirk.method === "GET"
      case "StaleHeader":
        return onStream || !isModern || version === modern[0]
      case "Batches":
        return !bendsCall
      case "SkipsHandshake":
        return isModern
      default:
        return quirk._tag === "FallsBackOnModernError" || quirk._tag === "ProbesEveryCall"
    }
  }

  // On a stream, a client of both eras takes a long silence for a legacy server.
  const patienceMs = onStream && modern.length > 0 ? 500 : longestWaitMs
  const isCarried = ({ fault }: Run["struck"][number]): boolean => {
    if (fault._tag === "Delay") return fault.ms <= patienceMs
    // No id may be used twice in a session.
    if (fault._tag === "Duplicate") return isModern || fault.to === "client"
    return fault._tag !== "Drop" && fault._tag !== "Close"
  }

  return (client.quirks ?? []).every(isHarmless) && struck.every(isCarried)
}
