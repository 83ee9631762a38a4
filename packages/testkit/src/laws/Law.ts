/** The laws. Each looks only at a finished run, so it judges any client or server alike. */
import { find, quirksOn } from "../peers/ServerQuirk.ts"
import type { Run } from "../Simulation.ts"
import { type Step, stepsOf } from "../transcript/Step.ts"
import * as Spec from "../Spec.ts"
import { isReachable, versionsOf } from "./Reach.ts"

/** Something that must hold in every run. */
export interface Law {
  /** What a failure calls it. */
  readonly name: string
  /** What went wrong, or undefined if the law held. */
  readonly violation: (run: Run) => string | undefined
}

const first = <A>(items: ReadonlyArray<A>, check: (item: A, index: number) => string | false | undefined) =>
  items.map(check).find((finding) => typeof finding === "string")

const isRequest = (step: Step | undefined, method: string): boolean =>
  step?.from === "client" && step.message?.method === method
const isModernRequest = (step: Step | undefined): boolean =>
  step?.message !== undefined && Spec.claimOf(step.message) !== undefined

const endsInTime: Law = {
  name: "ends within its deadline",
  violation: ({ calls, deadlock, settings: { deadlineMs, timeoutMs }, transcript }) =>
    deadlock ??
    first(calls, ({ text, outcome, error, startedAt, endedAt }) => {
      if (outcome === "crashed") return `${text} ended in a defect: ${error?.message}`
      const sends = transcript.entries.filter((entry) => entry.from === "client" && entry.text?.includes(`"${text}"`))
      // A call waits for one negotiation to be sent, then for its answer, and for one more if that was a refusal.
      const limit = sends.length === 0 ? deadlineMs : 2 * (deadlineMs + timeoutMs)
      const late = (sends[0]?.at ?? endedAt) - startedAt > deadlineMs || endedAt - startedAt > limit
      return late && `${text} took ${endedAt - startedAt} ms, with a deadline of ${deadlineMs} ms.`
    })
}

const bothSpeak: Law = {
  name: "the agreed version is one that both speak",
  violation: ({ scenario: { link, client, server, stored }, calls, transcript }) => {
    const quirks = quirksOn(link, server)
    const redeployed = quirks.flatMap((quirk) => (quirk._tag === "Redeploys" ? [quirk.versions] : []))
    const theirs = [server.versions, ...redeployed].flat()
    // Only an honest answer to a probe keeps a modern request from a legacy server that would run it.
    const wasLegacy = [server.versions, ...redeployed].some((versions) => !versions.some(Spec.isModern))
    const unprobed = (client.opening ?? "discover") !== "discover" || stored !== undefined || redeployed.length > 0
    const misled = wasLegacy && (unprobed || quirks.some((quirk) => quirk._tag === "Error" && quirk.data))
    // These clients bend the very place where the wire shows a version.
    const bent = client.quirks?.some(({ _tag }) => _tag === "Header" || _tag === "Meta" || _tag === "SkipsHandshake")
    const agreed = first(stepsOf(transcript), ({ message, answers }) => {
      const version = isRequest(answers, "initialize") ? message?.result?.protocolVersion : undefined
      const spoken = version === undefined || Spec.mutual(Spec.ofEra(theirs, "legacy"), [version]).length > 0
      return !spoken && !find(quirks, "Result") && `The server agreed to ${JSON.stringify(version)} in a handshake.`
    })
    return (
      agreed ??
      first(bent ? [] : calls, ({ text, outcome, version = "no version" }) => {
        if (outcome !== "answered") return undefined
        if (!versionsOf(client).includes(version)) return `${text} went at ${version}, which the client does not speak.`
        const excused = misled && Spec.isModern(version)
        return !theirs.includes(version) && !excused && `${text} ran at ${version}, which the server does not speak.`
      })
    )
  }
}

const agrees: Law = {
  name: "agrees whenever a mutual version is reachable",
  violation: (run) => {
    const lost = run.calls.find(({ outcome }) => outcome !== "answered")
    return lost && isReachable(run) ? `${lost.text} ${lost.outcome}: ${lost.error?.message ?? run.deadlock}` : undefined
  }
}

// The simulated client tries nothing twice, so a server owes it an answer only while the link loses nothing.
const serves: Law = {
  name: agrees.name,
  violation: (run) =>
    run.struck.some(
      ({ fault }) => fault._tag === "Drop" || fault._tag === "Close" || (fault._tag === "Delay" && fault.ms > 500)
    )
      ? undefined
      : agrees.violation(run)
}

const neverDowngrades: Law = {
  name: "never falls back after a modern error",
  violation: ({ scenario, calls, transcript }) => {
    const steps = stepsOf(transcript)
    const forbids = (message: Spec.Message | undefined): boolean => {
      const mutual = Spec.mutual(versionsOf(scenario.client), Spec.listOf(message) ?? [])
      const invited = mutual.length > 0 && !mutual.some(Spec.isModern)
      return Spec.isModernError(message) && !invited
    }
    return first(steps, (step, index) => {
      if (!isRequest(step, "initialize")) return undefined
      // An earlier round's evidence may be out of date.
      const since = Math.max(...calls.map(({ startedAt }) => (startedAt <= step.at ? startedAt : 0)))
      // A verdict is about one process, so what an earlier one said to a call is out of date too.
      const opened = steps.findLastIndex(({ event }, at) => at < index && event === "open")
      const heard = steps
        .slice(0, index)
        .filter(({ answers }, at) => at > opened || isRequest(answers, "server/discover"))
        .filter(({ at, answers }) => at >= since && isModernRequest(answers))
      const { message, answers: asked } =
        heard.findLast(({ answers }) => isRequest(answers, "server/discover")) ?? heard.at(-1) ?? {}
      // Of two copies of a request that are out at once, the client may believe the one that is answered first.
      const meanwhile = heard.filter((answer) => asked !== undefined && steps.indexOf(answer) > steps.indexOf(asked))
      const copies = meanwhile.filter(({ answers }) => answers?.message?.method === asked?.message?.method)
      const forbidden = forbids(message) && copies.every((answer) => forbids(answer.message))
      return forbidden && `The client sent initialize after error ${message?.error?.code}.`
    })
  }
}

const probesOnce: Law = {
  name: "probes once per server",
  violation: ({ transcript }) => {
    const steps = stepsOf(transcript)
    const isCall = (step: Step | undefined) => isRequest(step, "tools/call")
    const served = ({ answers, message }: Step) =>
      isCall(answers) && message?.result !== undefined && (!isModernRequest(answers) || "resultType" in message.result)
    let previous = -1
    return first(steps, (step, index) => {
      if (!isRequest(step, "server/discover")) return undefined
      const [last, since] = [steps[previous], steps.slice(previous + 1, index)]
      previous = index
      if (last === undefined || since.some(({ event, status }) => event === "end" && status === undefined))
        return undefined
      if (last.at === step.at && !since.some(({ from }) => from === "server")) return "Two probes were sent at once."
      const doubted = steps
        .slice(0, index)
        .some((call) => isCall(call) && !steps.some((it) => it.answers === call && served(it)))
      // A call from before the last probe says nothing of whether that probe led to a verdict.
      const hadVerdict = since.some((answer) => served(answer) && since.includes(answer.answers as Step))
      return hadVerdict && !doubted && "The client probed again, though nothing had contradicted its verdict."
    })
  }
}

/** How a modern request's headers differ from its body. Base64 values are taken on trust. */
const mismatchOf = ({ event, headers = {}, message }: Step): string | undefined => {
  if (event !== "request" || message?.id === undefined || Spec.claimOf(message) === undefined) return undefined
  const name = message.method === "tools/call" ? { "mcp-name": message.params?.name } : {}
  const expected = { [Spec.versionHeader]: Spec.claimOf(message), "mcp-method": message.method, ...name }
  return first(Object.entries(expected), ([header, body]) => {
    const value = headers[header]
    return (
      value !== body &&
      !value?.startsWith("=?base64?") &&
      `${header} is ${value ?? "missing"} and the body has ${JSON.stringify(body)}`
    )
  })
}

const sendsEqualHeaders: Law = {
  name: "header equals body",
  violation: ({ transcript }) => {
    const mismatch = first(stepsOf(transcript), mismatchOf)
    return mismatch && `In a request, ${mismatch}.`
  }
}

const demandsEqualHeaders: Law = {
  name: "header equals body",
  violation: ({ scenario, transcript }) =>
    first(stepsOf(transcript), ({ answers, status, message }) => {
      const mismatch = answers && scenario.server.versions.some(Spec.isModern) && mismatchOf(answers)
      const refused = status === 400 && message?.error !== undefined
      return mismatch && status !== undefined && !refused && `The server answered ${status} when ${mismatch}.`
    })
}

/** How often the link itself repeated a call. */
const copiesOf = (text: string, struck: Run["struck"]): number =>
  struck.filter(
    ({ fault, text: sent }) => fault._tag === "Duplicate" && fault.to === "server" && sent.includes(`"${text}"`)
  ).length

const atMostOnce: Law = {
  name: "a request runs at most once",
  violation: ({ calls, struck }) =>
    first(calls, ({ text, runs }) => runs > 1 + copiesOf(text, struck) && `${text} ran ${runs} times.`)
}

/** The errors whose meaning is that nothing ran, which a caller may take as leave to call again. */
export const nothingRan = ["ConnectionFailed", "Unauthorized", "VersionMismatch"]

const ownsUp: Law = {
  name: "a request that ran is never said not to have",
  violation: ({ calls, struck }) =>
    first(
      calls,
      ({ text, runs, error }) =>
        runs > copiesOf(text, struck) && nothingRan.includes(error?.tag ?? "") && `${text} ran, and got ${error?.tag}.`
    )
}

const reportsVersions: Law = {
  name: "a refusal names the versions",
  violation: ({ scenario, calls, transcript }) => {
    const ours = versionsOf(scenario.client)
    const [only, ...others] = calls
    const steps = stepsOf(transcript)
    const sent = steps.findLastIndex(({ from, message }) => from === "client" && message?.id !== undefined)
    const method = steps.findLast(({ answers }) => answers !== undefined)?.answers?.message?.method
    // Of two copies of a request that are out at once, the client may believe the one that is answered first.
    const last = steps
      .slice(sent + 1)
      .find(({ answers }) => answers !== undefined && answers.message?.method === method)
    const theirs = isModernRequest(last?.answers) ? (Spec.listOf(last?.message) ?? []) : []
    if (only?.error === undefined || others.length > 0 || theirs.length === 0 || last?.at !== only.endedAt)
      return undefined
    const said = only.error.message
    const named = theirs.every((version) => said.includes(version)) && ours.some((version) => said.includes(version))
    return named || Spec.mutual(ours, theirs).length > 0
      ? undefined
      : `The error does not name both sides' versions: ${said}`
  }
}

const namesVersions: Law = {
  name: "a refusal names the versions",
  violation: ({ scenario: { server }, transcript, struck }) => {
    const steps = stepsOf(transcript)
    const modern = Spec.ofEra(server.versions, "modern")
    return first(steps, (step) => {
      if (
        step.message?.error?.code === -32022 &&
        Spec.mutual(server.versions, Spec.listOf(step.message) ?? []).length === 0
      ) {
        return "Error -32022 lists none of the server's versions in data.supported."
      }
      if (!isRequest(step, "initialize") || modern.length < server.versions.length || struck.length > 0)
        return undefined
      const said = JSON.stringify(steps.find(({ answers }) => answers === step)?.message?.error ?? "")
      return (
        !modern.every((version) => said.includes(version)) &&
        "A modern-only server refused initialize without naming its versions."
      )
    })
  }
}

/** The laws that bind a client. */
export const client: ReadonlyArray<Law> = [
  endsInTime,
  bothSpeak,
  neverDowngrades,
  sendsEqualHeaders,
  probesOnce,
  atMostOnce,
  ownsUp,
  reportsVersions,
  agrees
]

/** The laws that bind a server. */
export const server: ReadonlyArray<Law> = [
  endsInTime,
  bothSpeak,
  demandsEqualHeaders,
  atMostOnce,
  namesVersions,
  serves
]
