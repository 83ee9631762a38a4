/** What a broken law is called, and how grave it is. The laws decide; of the rules for a law, the first that fits names it. */
import * as Spec from "../Spec.ts"
import type { Transport } from "./Play.ts"
import { madeUp, type Topic } from "./Situations.ts"
import { sent, type Trial } from "./Trial.ts"

/** The clients that a rule is for. Any other is neither blamed nor told that it went untested. */
export interface Scope {
  /** The eras that the client must have been seen to speak. */
  readonly era?: "legacy" | "modern" | "both"
  readonly transport?: Transport
}

export interface Rule extends Scope {
  readonly rule: string
  readonly law: string
  /** The specification's own word, or FIELD for what it allows and real servers punish. */
  readonly severity: "MUST" | "SHOULD" | "FIELD"
  readonly message: string
  readonly fix: string
  readonly spec: string
  /** Default: all. */
  readonly topics?: ReadonlyArray<Topic>
  /** `detail` is what the law said, and `others` are the rules that the trial has broken already. */
  readonly when?: (trial: Trial, detail: string, others: ReadonlyArray<Rule>) => boolean
  /** A timer could explain it, so it counts only in a trial that is beyond doubt, and only if it is repeated. */
  readonly timed?: true
  /** The server refuses such a message, so that what the client does next is no mistake of its own. */
  readonly refused?: true
  /** Why it is untested, if its law applied in no trial. False for a rule that is then known to be kept. */
  readonly unseen?: string | false
}

export const agrees = "agrees whenever a mutual version is reachable"
const ends = "ends within its deadline"
const bothSpeak = "the agreed version is one that both speak"
const newest = "settles on the newest mutual version"
const confirms = "confirms a handshake before using it"
const agreedHeader = "sends the agreed version as its header"
const staysModern = "never falls back after a modern error"

const negotiation = "2026-07-28/basic/versioning#protocol-version-negotiation"
const matrix = "2026-07-28/basic/versioning#compatibility-matrix"
const stdioFallback = "2026-07-28/basic/transports/stdio#backward-compatibility"
const httpFallback = "2026-07-28/basic/transports/streamable-http#backward-compatibility"
const termination = "2026-07-28/basic/transports/stdio#unexpected-termination"
const initialization = "2025-11-25/basic/lifecycle#initialization"
const offers = "2025-11-25/basic/lifecycle#version-negotiation"
const sessions = "2025-11-25/basic/transports#session-management"
const versionHeader = "2025-11-25/basic/transports#protocol-version-header"

const neverShookHands = ({ steps }: Trial): boolean => sent(steps, "initialize").length === 0
const sawExit = ({ steps }: Trial): boolean => steps.some(({ fault }) => fault !== undefined)

/** The method of the request that the server left the client waiting for. */
const awaited = ({ steps }: Trial): string | undefined => {
  const last = steps.findLast(({ from, message }) => from === "server" || message?.id !== undefined)
  return last?.from === "client" ? last.message?.method : undefined
}

const fallback: ReadonlyArray<Rule> = [
  {
    rule: "fallback.one-code",
    law: agrees,
    era: "both",
    transport: "stdio",
    topics: ["legacy"],
    when: neverShookHands,
    timed: true,
    severity: "MUST",
    message: "It falls back to initialize on some error codes only.",
    fix: "Take every error but a modern one (-32020 to -32022) for a legacy server.",
    spec: stdioFallback
  },
  {
    rule: "fallback.one-refusal",
    law: agrees,
    era: "both",
    transport: "http",
    topics: ["legacy"],
    when: neverShookHands,
    timed: true,
    severity: "SHOULD",
    message: "It falls back to initialize on some statuses or error codes only.",
    fix: "Fall back on a 400 or a 404 whose body is empty, or is anything but a modern error.",
    spec: httpFallback
  },
  {
    rule: "fallback.not-on-silence",
    law: agrees,
    era: "both",
    transport: "stdio",
    topics: ["silence"],
    when: (trial) => neverShookHands(trial) && trial.exit !== undefined && !sawExit(trial),
    timed: true,
    severity: "SHOULD",
    message: "It gives up when its probe goes unanswered, where it should fall back.",
    fix: "When the probe times out, send initialize.",
    spec: stdioFallback
  },
  {
    rule: "fallback.still-waiting",
    law: ends,
    era: "both",
    transport: "stdio",
    topics: ["silence"],
    when: (trial) => awaited(trial) === "server/discover",
    timed: true,
    severity: "FIELD",
    message: "It was still waiting for its probe when the time ran out, so a silent legacy server seems to hang.",
    fix: "Give the probe a timeout of a few seconds, and then send initialize.",
    spec: stdioFallback
  },
  {
    rule: "fallback.no-restart",
    law: agrees,
    era: "both",
    transport: "stdio",
    topics: ["exit", "silence"],
    when: sawExit,
    timed: true,
    severity: "SHOULD",
    message: "It does not get past a legacy server that exits because of the probe.",
    fix: "Start the server again, and open with initialize.",
    spec: termination
  },
  {
    rule: "fallback.modern-error",
    law: staysModern,
    era: "both",
    transport: "stdio",
    timed: true,
    severity: "MUST",
    message: "It falls back to initialize after a modern error, which downgrades a modern server.",
    fix: "After -32022, retry with a version from data.supported, or fail and name both lists.",
    spec: stdioFallback
  },
  {
    rule: "fallback.modern-400",
    law: staysModern,
    era: "both",
    transport: "http",
    timed: true,
    severity: "SHOULD",
    message: "It falls back to initialize after a 400 that holds a modern error, which downgrades a modern server.",
    fix: "Read the body of a 400. After -32020, -32021 or -32022, correct the request or fail.",
    spec: httpFallback
  },
  {
    rule: "fallback.transient",
    law: "never falls back on a transient status",
    era: "both",
    transport: "http",
    severity: "FIELD",
    message: "It falls back to initialize on a status that says nothing of the era, such as 429 or 503.",
    fix: "After 408, 429, 502, 503 or 504, send the modern request again later, or fail.",
    spec: httpFallback
  },
  {
    rule: "fallback.needless",
    law: newest,
    era: "both",
    topics: ["modern"],
    timed: true,
    severity: "FIELD",
    message: "It settles on an older version with a server that speaks its newest.",
    fix: "Open with a modern request, and take the newest version that both speak.",
    spec: matrix
  }
]

const probe: ReadonlyArray<Rule> = [
  {
    rule: "probe.missing",
    law: bothSpeak,
    era: "modern",
    transport: "stdio",
    topics: ["early call"],
    severity: "SHOULD",
    message: "It sends a modern call to a legacy server, which runs it under the old rules.",
    fix: "On stdio, send server/discover first, and make a modern call only after a modern answer.",
    spec: stdioFallback,
    unseen: false
  },
  {
    rule: "probe.late-answer",
    law: agrees,
    era: "modern",
    transport: "stdio",
    topics: ["slow start"],
    timed: true,
    severity: "FIELD",
    message: "It fails with a modern server that is slow to start, as one is under npx or in a container.",
    fix: "Let a late answer to the probe count, or probe again when initialize gets a modern error.",
    spec: stdioFallback
  }
]

const version: ReadonlyArray<Rule> = [
  {
    rule: "version.no-retry",
    law: agrees,
    era: "modern",
    topics: ["retry"],
    timed: true,
    severity: "SHOULD",
    message: "It gives up on a -32022 that lists a version which it speaks.",
    fix: "Retry once with a version from data.supported, even the same one: replicas differ during a rollout.",
    spec: negotiation
  },
  {
    rule: "version.unspoken",
    law: bothSpeak,
    era: "modern",
    topics: ["unknown version", "modern"],
    when: ({ run }) => run.calls[0]?.version === madeUp.modern,
    severity: "SHOULD",
    message: "It takes a version from the server's list that it cannot know.",
    fix: "Choose only among the versions that it implements, and otherwise fail and name both lists.",
    spec: negotiation
  },
  {
    rule: "version.legacy-list",
    law: agrees,
    era: "both",
    transport: "http",
    topics: ["legacy list"],
    when: neverShookHands,
    timed: true,
    severity: "FIELD",
    message: "It gives up on a -32022 that lists only legacy versions, though it speaks one of them.",
    fix: "Send initialize with a listed version.",
    spec: negotiation
  },
  {
    rule: "version.trusts-list",
    law: agrees,
    era: "legacy",
    topics: ["modern"],
    when: (trial) =>
      neverShookHands(trial) &&
      !trial.run.settings.versions.some(Spec.isModern) &&
      trial.steps.some(({ message }) => Spec.listOf(message) !== undefined),
    timed: true,
    severity: "FIELD",
    message: "It takes the server's list for all that the server speaks, and never tries initialize.",
    fix: "Use the list only to choose a modern version. A dual-era server may leave its legacy ones out.",
    spec: matrix
  },
  {
    rule: "meta.incomplete",
    law: "a modern request is complete",
    refused: true,
    era: "modern",
    severity: "MUST",
    message: "A modern request does not declare the client's capabilities.",
    fix: `Put \`${Spec.capabilitiesKey}\` in every request's \`_meta\`, even if it is empty.`,
    spec: "2026-07-28/basic#meta"
  },
  {
    rule: "headers.differ",
    law: "header equals body",
    refused: true,
    era: "modern",
    transport: "http",
    severity: "MUST",
    message: "A header of a modern request is missing, or differs from the body.",
    fix: "Derive MCP-Protocol-Version, Mcp-Method and Mcp-Name from the body of each request.",
    spec: "2026-07-28/basic/transports/streamable-http#request-metadata"
  }
]

const handshake: ReadonlyArray<Rule> = [
  {
    rule: "initialize.missing",
    law: confirms,
    when: neverShookHands,
    severity: "MUST",
    message: "It makes a call with neither a handshake nor a version in `_meta`.",
    fix: "Send initialize first, or name a modern version in every request.",
    spec: initialization,
    unseen: false
  },
  {
    rule: "initialize.incomplete",
    law: "initialize is complete",
    // The wire cannot show that a client does not speak what it offers.
    when: (_, detail) => !detail.includes("does not speak"),
    severity: "MUST",
    message: "Its initialize lacks a required field.",
    fix: "Send protocolVersion, capabilities, and a clientInfo with a name and a version.",
    spec: initialization
  },
  {
    rule: "initialize.not-newest",
    law: newest,
    era: "legacy",
    topics: ["legacy"],
    severity: "SHOULD",
    message: "It offers an older version than the newest legacy one that it accepts.",
    fix: "Offer its newest legacy version. A server that lacks it answers with another.",
    spec: offers
  },
  {
    rule: "initialize.accepts-unknown",
    law: bothSpeak,
    era: "legacy",
    topics: ["unknown version"],
    severity: "SHOULD",
    message: "It goes on after the server has answered initialize with a version that it cannot know.",
    fix: "Check the result's protocolVersion against its own list, and disconnect if it is not there.",
    spec: offers
  },
  {
    rule: "initialized.missing",
    law: confirms,
    era: "legacy",
    when: ({ steps }) => {
      const since = steps.slice(steps.findLastIndex(({ message }) => message?.method === "initialize"))
      return sent(since, "notifications/initialized").every(({ message }) => message?.id !== undefined)
    },
    severity: "MUST",
    message: "It does not send notifications/initialized after the handshake.",
    fix: "Send it, with no id, as soon as initialize has its result.",
    spec: initialization
  },
  {
    rule: "initialized.late",
    law: confirms,
    era: "legacy",
    timed: true,
    severity: "SHOULD",
    message: "It makes its call before the handshake is complete.",
    fix: "Wait for the result of initialize, and then until notifications/initialized has been delivered.",
    spec: initialization
  }
]

const session: ReadonlyArray<Rule> = [
  {
    rule: "header.missing",
    law: agreedHeader,
    era: "legacy",
    transport: "http",
    when: (_, detail) => detail.includes("no version header"),
    severity: "MUST",
    message: `A request in a session of ${Spec.firstWithHeader} or later has no version header.`,
    fix: "Send MCP-Protocol-Version on every request after initialize, GET and DELETE included.",
    spec: versionHeader,
    unseen: `It agreed to no version that has the header, which came with ${Spec.firstWithHeader}.`
  },
  {
    rule: "header.not-agreed",
    law: agreedHeader,
    era: "legacy",
    transport: "http",
    when: ({ run }) => run.settings.versions.some((spoken) => spoken >= Spec.firstWithHeader),
    severity: "SHOULD",
    message: "Its version header is not the version that was agreed.",
    fix: "Take the header from the result of initialize, not from its own offer or its probe.",
    spec: versionHeader,
    unseen: `It agreed to no version that has the header, which came with ${Spec.firstWithHeader}.`
  },
  {
    rule: "session.missing",
    law: "sends its session id",
    refused: true,
    era: "legacy",
    transport: "http",
    severity: "MUST",
    message: "A request lacks the id of its session.",
    fix: "Send the Mcp-Session-Id of the latest handshake on every later request and notification.",
    spec: sessions
  },
  {
    rule: "session.in-initialize",
    law: "initialize carries no session id",
    era: "legacy",
    transport: "http",
    severity: "MUST",
    message: "It sends the old session's id in a new initialize.",
    fix: "Drop the session id when it gets 404.",
    spec: sessions,
    unseen: "It never opened a second session."
  },
  {
    rule: "session.reused",
    law: "opens a new session after 404",
    era: "legacy",
    transport: "http",
    severity: "MUST",
    message: "It sends its call again in a session that has got 404.",
    fix: "After 404, send initialize with no session id.",
    spec: sessions,
    unseen: "It sent no call after the 404, so it takes a second call to show which session it would use."
  },
  {
    rule: "session.lost-call",
    law: agrees,
    era: "legacy",
    transport: "http",
    topics: ["lost session"],
    when: ({ steps }) => steps.some(({ status }) => status === 404),
    timed: true,
    severity: "FIELD",
    message: "It fails the call that meets a lost session, as after any restart of the server.",
    fix: "After a 404 to a request with a session id, open a new session and send the request once more.",
    spec: sessions
  }
]

const call: ReadonlyArray<Rule> = [
  {
    rule: "call.resent-after-error",
    law: "never resends after a handler's error",
    topics: ["handler error"],
    severity: "FIELD",
    message: "It sends a call again after the tool's handler has answered with an error, so the tool runs twice.",
    fix: "Give an error that has the request's id to the caller, whatever its HTTP status.",
    spec: "2026-07-28/basic#error-responses"
  },
  {
    rule: "call.ran-twice",
    law: "a request runs at most once",
    topics: ["lost answer", "early call"],
    severity: "FIELD",
    message: "It sends a call again that may have run, so the tool runs twice.",
    fix: "After an exit, a broken connection or a 5xx, tell the caller that the outcome is unknown.",
    spec: termination
  },
  {
    rule: "retry-after.ignored",
    law: "honours Retry-After",
    transport: "http",
    severity: "FIELD",
    message: "It sends a request again sooner than Retry-After asks.",
    fix: "Wait for as long as the header says, or fail.",
    spec: "2026-07-28/basic/transports/streamable-http#sending-messages"
  },
  {
    rule: "stdout.noise",
    law: agrees,
    transport: "stdio",
    topics: ["banner"],
    timed: true,
    severity: "FIELD",
    message: "It fails when the server prints a line that is no message.",
    fix: "Log such a line, and read on.",
    spec: "2026-07-28/basic/transports/stdio#receiving-messages"
  },
  {
    rule: "call.hangs",
    law: ends,
    when: (trial) => trial.flooded || awaited(trial) === undefined,
    timed: true,
    severity: "FIELD",
    message: "It neither ends nor gets any further, though the server has answered or has gone.",
    fix: "Fail the request on a refusal, an exit or a broken connection, and bound its retries.",
    spec: "2025-11-25/basic/lifecycle#timeouts"
  },
  {
    rule: "call.fails",
    law: agrees,
    topics: ["modern", "legacy"],
    when: (_trial, _detail, others) => others.length === 0,
    timed: true,
    severity: "SHOULD",
    message: "It does not complete the call with a server that speaks one of its versions.",
    fix: "Look in the exchange and in its error for the message that it did not accept.",
    spec: matrix
  }
]

export const rules: ReadonlyArray<Rule> = [...fallback, ...probe, ...version, ...handshake, ...session, ...call]

/** The laws that no single call from another process can put to the test. */
export const untestable: ReadonlyArray<
  Scope & { readonly rule: string; readonly law: string; readonly unseen: string }
> = [
  {
    rule: "probe.repeated",
    law: "probes once per server",
    era: "modern",
    unseen: "It takes a second call to show whether it probes before each one."
  },
  {
    rule: "verdict.kept",
    law: "forgets a verdict that was contradicted",
    era: "modern",
    unseen: "It takes a second call to show whether a verdict is dropped once the server contradicts it."
  },
  {
    rule: "error.names-no-versions",
    law: "a refusal names the versions",
    unseen: "The wire does not show whether its error names both sides' versions."
  },
  {
    rule: "error.denies-run",
    law: "a request that ran is never said not to have",
    unseen: "The wire does not show what it tells its caller about a call that may have run."
  }
]
