/** What becomes of a call: that it ends, at which version, and with what error. */
import { targetOf } from "../peers/ClientQuirk.ts"
import { find, quirksOn } from "../peers/ServerQuirk.ts"
import type { Run } from "../Simulation.ts"
import * as Spec from "../Spec.ts"
import * as Law from "./Law.ts"
import { mayLose, versionsOf } from "./Reach.ts"
import { isOwed } from "./ServerReach.ts"
import { agreedIn, isModernRequest, wireOf } from "./Wire.ts"

export const endsInTime: Law.Law = Law.make("ends within its deadline", (run) => [
  run.deadlock,
  ...run.calls.map(({ text, outcome, error, startedAt, endedAt }) => {
    const {
      settings: { deadlineMs, timeoutMs },
      transcript
    } = run
    if (outcome === "crashed") return `${text} ended in a defect: ${error?.message}`
    const sends = transcript.entries.filter((entry) => entry.from === "client" && entry.text?.includes(`"${text}"`))
    // A call waits for one negotiation to be sent, then for its answer, and for one more if that was a refusal.
    const limit = sends.length === 0 ? deadlineMs : 2 * (deadlineMs + timeoutMs)
    const over = Math.max((sends[0]?.at ?? endedAt) - startedAt - deadlineMs, endedAt - startedAt - limit)
    const late = over > Law.slackOf(run)
    return late && `${text} took ${endedAt - startedAt} ms, with a deadline of ${deadlineMs} ms.`
  })
])

// The waits in such a run are the simulated client's own.
export const ends: Law.Law = Law.make(endsInTime.name, ({ calls, deadlock }) => [
  deadlock,
  ...calls.map(({ text, outcome, error }) => outcome === "crashed" && `${text} ended in a defect: ${error?.message}`)
])

export const bothSpeak: Law.Law = Law.make("the agreed version is one that both speak", (run) => {
  const { link, client, server, stored } = run.scenario
  const quirks = quirksOn(link, server)
  const redeployed = quirks.flatMap((quirk) => (quirk._tag === "Redeploys" ? [quirk.versions] : []))
  const theirs = [server.versions, ...redeployed].flat()
  // Only an honest answer to a probe keeps a modern request from a legacy server that would run it.
  const wasLegacy = [server.versions, ...redeployed].some((versions) => !versions.some(Spec.isModern))
  const unprobed = (client.opening ?? "discover") !== "discover" || stored !== undefined || redeployed.length > 0
  const misled = wasLegacy && (unprobed || quirks.some((quirk) => quirk._tag === "Error" && quirk.data))
  // These clients bend the very place where the wire shows a version.
  const bent = client.quirks?.some(
    (quirk) => ["Header", "Meta", "SkipsHandshake"].includes(quirk._tag) && targetOf(quirk) === "tools/call"
  )
  return [
    ...(find(quirks, "Result") ? [] : wireOf(run).handshakes).map(agreedIn).map((version) => {
      const spoken = version === undefined || Spec.mutual(Spec.ofEra(theirs, "legacy"), [version]).length > 0
      return !spoken && `The server agreed to ${JSON.stringify(version)} in a handshake.`
    }),
    ...(bent ? [] : run.calls).map(({ text, outcome, version = "no version" }) => {
      if (outcome !== "answered") return undefined
      if (!versionsOf(client).includes(version)) return `${text} went at ${version}, which the client does not speak.`
      const excused = misled && Spec.isModern(version)
      return !theirs.includes(version) && !excused && `${text} ran at ${version}, which the server does not speak.`
    })
  ]
})

/** Every call is answered, but in as many rounds as are `excused`. */
const agreement = (excused: (run: Run) => number): Law.Law =>
  Law.make("agrees whenever a mutual version is reachable", (run) => {
    const { calls, scenario, deadlock } = run
    let made = 0
    const rounds = (scenario.rounds ?? [1]).map((count) => calls.slice(made, (made += count)))
    const lost = rounds.flatMap((round) => round.find(({ outcome }) => outcome !== "answered") ?? [])
    const allowed = excused(run)
    const owed = lost[allowed]
    if (allowed >= rounds.length) return []
    return [owed !== undefined && `${owed.text} ${owed.outcome}: ${owed.error?.message ?? deadlock}`]
  })

export const agrees: Law.Law = agreement(mayLose)

export const serves: Law.Law = agreement((run) => (isOwed(run) ? 0 : Infinity))

export const reportsVersions: Law.Law = Law.make("a refusal names the versions", (run) => {
  const ours = versionsOf(run.scenario.client)
  const [only, ...others] = run.calls
  const { steps, answers } = wireOf(run)
  const sent = steps.findLastIndex(({ from, message }) => from === "client" && message?.id !== undefined)
  const method = answers.at(-1)?.answers.message?.method
  // Of two copies of a request that are out at once, the client may believe the one that is answered first.
  const last = steps.slice(sent + 1).find(({ answers }) => answers !== undefined && answers.message?.method === method)
  const theirs = isModernRequest(last?.answers) ? (Spec.listOf(last?.message) ?? []) : []
  if (only?.error === undefined || others.length > 0 || theirs.length === 0) return []
  if (last === undefined || Math.abs(only.endedAt - last.at) > Law.slackOf(run) || Spec.mutual(ours, theirs).length > 0)
    return []
  const said = only.error.message
  const named = theirs.every((version) => said.includes(version)) && ours.some((version) => said.includes(version))
  return [!named && `The error does not name both sides' versions: ${said}`]
})
