/**
 * Mistakes that the authors of clients make, as edits to ours. `oneCall` marks those that a server can see in a single
 * `echo` call from `Mcp.connect(target)`, which has no verdict store and speaks one modern version. It has the finding
 * that `check-client` must give, and a transport on which it does.
 */
import { replace, ruleBefore } from "./Edit.mjs"

const exchangeRules = "machines/client/detection/ExchangeRules.ts"
const handshakeRules = "machines/client/detection/HandshakeRules.ts"
const probeRules = "machines/client/detection/ProbeRules.ts"
const moves = "machines/client/detection/Moves.ts"
const negotiation = "machines/client/agreement/Negotiation.ts"
const outcomeRules = "machines/client/call/OutcomeRules.ts"
const refusalRules = "machines/client/call/RefusalRules.ts"
const wording = "protocol/Wording.ts"

/** Lets such an answer to the probe through to the rules that fall back. */
const takenForLegacy = (condition) =>
  replace(
    exchangeRules,
    "const isTransient = (input: Answered): boolean =>",
    `const isTransient = (input) =>
      !(input.to.method === "server/discover" && mayFallBack(input.state) && ${condition}) && isPassing(input)
    const isPassing = (input) =>`
  )

const resentOnce = (id, condition) =>
  ruleBefore(
    outcomeRules,
    id,
    `({ state, answer }) => state.retries === 0 && ${condition}`,
    `({ state }) => ({ state: { ...state, retries: 1 }, command: { _tag: "Retry", ms: 250 } })`
  )

/** Runs a statement on the `headers` of each request. `kept` lasts as long as the client, like an SDK's transport. */
const keptHeaders = (statement) =>
  replace(
    "client/ExchangeChannel.ts",
    "const headers = { ...outgoing.headers, ...postHeaders(message, terms) }",
    `const headers = { ...outgoing.headers, ...postHeaders(message, terms) }
    const kept = (channel.kept ??= {})
    ${statement}`
  )

const era = [
  {
    name: "falls-back-only-on-method-not-found",
    oneCall: { transport: "stdio", rule: "fallback.one-code" },
    edits: [
      replace(
        probeRules,
        "when: ({ state }) => mayFallBack(state),",
        "when: ({ state, answer }) => mayFallBack(state) && answer.error?.code === -32601,"
      )
    ]
  },
  {
    name: "never-times-out-the-probe",
    oneCall: { transport: "stdio", rule: "fallback.still-waiting" },
    edits: [replace(moves, `!onStream(state) || (phase === "probing" && mayFallBack(state))`, "!onStream(state)")]
  },
  {
    name: "gives-up-when-the-probe-kills-the-server",
    oneCall: { transport: "stdio", rule: "fallback.no-restart" },
    edits: [replace("machines/client/detection/WaitRules.ts", "when: mayRestart,", "when: () => false,")]
  },
  {
    name: "falls-back-on-unsupported-version",
    oneCall: { transport: "stdio", rule: "fallback.modern-error" },
    edits: [
      ruleBefore(
        probeRules,
        "probe.retry",
        "(input) => input.answer.error?.code === -32022 && mayFallBack(input.state) && !offersLegacy(input)",
        "(input) => afterRefusal(input, initialize(input.state))"
      )
    ]
  },
  {
    name: "falls-back-on-header-mismatch",
    oneCall: { transport: "http", rule: "fallback.modern-400" },
    edits: [
      replace(
        probeRules,
        "when: ({ answer }) => isModernRefusal(answer),",
        "when: ({ state, answer }) => isModernRefusal(answer) && !mayFallBack(state),"
      )
    ]
  },
  {
    name: "downgrades-on-408",
    oneCall: { transport: "http", rule: "fallback.transient" },
    edits: [takenForLegacy("hasStatus(input.answer, 408)")]
  },
  {
    name: "downgrades-on-429",
    oneCall: { transport: "http", rule: "fallback.transient" },
    edits: [takenForLegacy("hasStatus(input.answer, 429)")]
  },
  {
    name: "downgrades-on-503",
    oneCall: { transport: "http", rule: "fallback.transient" },
    edits: [takenForLegacy("hasStatus(input.answer, 503)")]
  },
  {
    name: "downgrades-on-502-or-504",
    oneCall: { transport: "http", rule: "fallback.transient" },
    edits: [takenForLegacy("hasStatus(input.answer, 502, 504)")]
  },
  {
    name: "probes-before-every-call",
    edits: [
      replace(
        "machines/client/agreement/AnswerRules.ts",
        "decide: deliver",
        "decide: (input) => { deliver(input); doubt(input.turn, input.under, doubted) }"
      )
    ]
  },
  {
    name: "keeps-a-contradicted-verdict",
    edits: [
      ruleBefore(
        refusalRules,
        "call.contradicted",
        `({ call }) => call.era === "modern" && !call.assumed`,
        "(input) => fail(input, refusal(input))"
      )
    ]
  },
  {
    name: "never-removes-a-stored-verdict",
    edits: [replace("client/Memory.ts", "store.remove(hash)", "Effect.void")]
  }
]

const version = [
  {
    name: "prefers-a-listed-legacy-version",
    oneCall: { transport: "stdio", rule: "fallback.needless" },
    edits: [
      ruleBefore(
        probeRules,
        "probe.discovered",
        "(input) => isDiscovery(input.answer) && offersLegacy(input)",
        "(input) => afterRefusal(input, initialize(input.state, best(mutual(input.config.legacy, input.answer))))"
      )
    ]
  },
  {
    name: "picks-the-oldest-mutual-modern-version",
    edits: [
      replace(moves, "best(mutual(state.config.modern, discovery))", "mutual(state.config.modern, discovery).at(-1)")
    ]
  },
  {
    name: "offers-its-oldest-legacy-version",
    oneCall: { transport: "stdio", rule: "initialize.not-newest" },
    edits: [replace(moves, "version: string = best(state.config.legacy)", "version = state.config.legacy.at(-1)")]
  },
  {
    name: "gives-up-on-unsupported-version",
    oneCall: { transport: "stdio", rule: "version.no-retry" },
    edits: [
      ruleBefore(
        probeRules,
        "probe.retry",
        "offersModern",
        "({ state, config, to, answer }) => fail(state, Failure.nothingMutual(config, to.method, answer))"
      )
    ]
  },
  {
    name: "retries-unsupported-version-for-ever",
    oneCall: { transport: "http", rule: "call.hangs" },
    edits: [replace(probeRules, "tried: [...state.tried, version]", "tried: []")]
  },
  {
    name: "takes-the-supported-list-for-complete",
    edits: [
      replace(
        "machines/client/detection/StartRules.ts",
        "decide: ({ state }) => initialize(state)",
        `decide: ({ state }) => probe(state, "2026-07-28")`
      ),
      // A legacy client has no row to word its probe with.
      replace(
        negotiation,
        "revisions.find((row) => row.version === version)",
        `[...revisions, find("2026-07-28")].find((row) => row.version === version)
        import { find } from "../../../protocol/Revision.ts"`
      )
    ]
  },
  {
    name: "refuses-every-counter-offer",
    edits: [
      replace(
        handshakeRules,
        "when: ({ state, answer }) => acceptedIn(state, answer) !== undefined,",
        "when: ({ state, to, answer }) => acceptedIn(state, answer) === to.version,"
      )
    ]
  },
  {
    name: "accepts-a-counter-offer-it-does-not-speak",
    oneCall: { transport: "stdio", rule: "initialize.accepts-unknown" },
    edits: [
      replace(
        moves,
        "state.config.legacy.find((version) => version === result?.protocolVersion)",
        "state.config.legacy.find((version) => version === result?.protocolVersion) ?? (result && state.tried.at(-1))"
      )
    ]
  },
  {
    name: "names-no-versions-in-a-mismatch",
    edits: [
      replace(
        "machines/client/Failure.ts",
        "return mismatch(config, theirs, what)",
        `return { _tag: "VersionMismatch", ours: [], theirs: [], message: "Unsupported protocol version." }`
      )
    ]
  }
]

const handshake = [
  {
    name: "leaves-client-info-out-of-initialize",
    oneCall: { transport: "stdio", rule: "initialize.incomplete" },
    edits: [replace(wording, "clientInfo: info", "")]
  },
  {
    name: "skips-initialized",
    oneCall: { transport: "stdio", rule: "initialized.missing" },
    edits: [
      ruleBefore(
        handshakeRules,
        "initialize.accepted",
        "({ state, answer }) => acceptedIn(state, answer) !== undefined",
        "({ state, answer }) => settleLegacy(state, answer)"
      )
    ]
  },
  {
    name: "sends-initialized-without-the-session-id",
    oneCall: { transport: "http", rule: "session.missing" },
    edits: [
      replace(
        negotiation,
        `termsOf(state, command, method === "notifications/initialized")`,
        "termsOf(state, command, false)"
      )
    ]
  },
  {
    name: "sends-the-old-session-id-in-initialize",
    oneCall: { transport: "http", rule: "session.in-initialize" },
    edits: [
      keptHeaders(`kept.session = terms.session ?? kept.session
        if (message.method === "initialize" && kept.session) headers[Header.session] = kept.session`)
    ]
  },
  {
    name: "keeps-a-session-after-404",
    oneCall: { transport: "http", rule: "session.lost-call" },
    edits: [
      ruleBefore(
        refusalRules,
        "call.contradicted",
        "({ call, answer }) => call.inSession && hasStatus(answer, 404)",
        "(input) => fail(input, refusal(input))"
      )
    ]
  }
]

const headers = [
  {
    name: "keeps-the-header-when-the-body-changes-version",
    edits: [
      keptHeaders(
        `if (terms.revision.era === "modern") headers[Header.version] = kept.version ??= terms.revision.version`
      )
    ]
  },
  {
    name: "sends-its-newest-version-as-the-header",
    oneCall: { transport: "http", rule: "header.not-agreed" },
    edits: [
      replace(
        negotiation,
        "headerless: sent.headerless",
        "headerless: sent.headerless, newest: state.config.legacy[0]"
      ),
      replace(wording, ": legacyHeaders(terms))", ": legacyHeaders({ ...terms, revision: { version: terms.newest } }))")
    ]
  },
  {
    name: "sends-no-version-header-in-a-session",
    oneCall: { transport: "http", rule: "header.missing" },
    edits: [replace(wording, "...(!headerless && { [Header.version]: revision.version }),", "")]
  },
  {
    name: "sends-no-name-header",
    oneCall: { transport: "http", rule: "headers.differ" },
    edits: [keptHeaders("delete headers[Header.name]")]
  }
]

const retries = [
  {
    name: "ignores-retry-after-when-negotiating",
    oneCall: { transport: "http", rule: "retry-after.ignored" },
    edits: [replace(moves, "backoffMs(state.retries, answer.http?.retryAfterMs)", "backoffMs(state.retries)")]
  },
  {
    name: "ignores-retry-after-on-a-call",
    oneCall: { transport: "http", rule: "retry-after.ignored" },
    edits: [replace(refusalRules, "backoffMs(state.retries, answer.http?.retryAfterMs)", "backoffMs(state.retries)")]
  },
  {
    name: "resends-after-a-handler-error",
    oneCall: { transport: "http", rule: "call.resent-after-error" },
    edits: [resentOnce("call.error", "answer.error !== undefined")]
  },
  {
    name: "takes-a-handlers-400-for-a-lost-session",
    oneCall: { transport: "http", rule: "call.resent-after-error" },
    edits: [
      replace(
        "machines/client/call/Proof.ts",
        "!hasStatus(answer, 413) && !mayBeHandlers(call)",
        "!hasStatus(answer, 413) && (!mayBeHandlers(call) || (call.inSession && hasStatus(answer, 400)))"
      )
    ]
  },
  {
    name: "resends-after-a-broken-connection",
    oneCall: { transport: "http", rule: "call.ran-twice" },
    edits: [resentOnce("call.lost", "answer.fault !== undefined")]
  },
  {
    name: "resends-after-a-5xx",
    oneCall: { transport: "http", rule: "call.ran-twice" },
    edits: [resentOnce("call.lost", "hasStatusClass(answer, 5)")]
  },
  {
    name: "says-a-lost-call-did-not-run",
    edits: [replace(outcomeRules, `_tag: "OutcomeUnknown"`, `_tag: "ConnectionFailed"`)]
  }
]

export const clientFaults = [...era, ...version, ...handshake, ...headers, ...retries]
