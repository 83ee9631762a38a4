/**
 * A client's whole connection beside an observer, which knows only the events that went in and the commands that came
 * out. Two calls overlap in every order, while processes exit, sessions are lost and callers give up.
 */
import { Agreement, type Answer } from "mcp-negotiate/machines"
import { future, legacy, modern } from "./Alphabet.ts"
import type { Model, Transition } from "./Walk.ts"

type Send = Extract<Agreement.Command, { _tag: "Send" }>

/** What a message may get. `proves` is what the manual counts as proof by itself. */
interface Letter {
  readonly name: string
  readonly answer: Answer
  readonly proves?: true
}

/** What the observer knows of one call. */
interface Seen {
  readonly stage: "unasked" | "open" | "ended"
  readonly sent?: Send
  readonly got?: Letter
  /** Whether a control on the terms of its latest message got the same error. */
  readonly alike?: boolean
}

interface Node {
  readonly state: Agreement.State
  readonly wishes: ReadonlyArray<Agreement.Wish>
  readonly calls: ReadonlyArray<Seen>
  /** What the machine is waiting for: answers, timers, and the other events that its commands call for. */
  readonly out: ReadonlyArray<Send>
  readonly timers: ReadonlyArray<Agreement.Timer>
  readonly owed: ReadonlyArray<Agreement.Event>
  /** The sessions that the server has opened and has had no DELETE for. */
  readonly sessions: ReadonlyArray<string>
  readonly stream: number | null
  readonly agreed: Agreement.Agreed | null
  readonly negotiating: boolean
  readonly closed: boolean
}

type Input = Agreement.Event & { readonly letter?: Letter }

const failing = (code: number, data?: unknown): Answer => ({
  error: { code, message: "Session not initialized", data }
})
const under = (status: number, letter: Letter): Letter => ({
  ...letter,
  answer: { ...letter.answer, http: { status } }
})

const result: Letter = { name: "result", answer: { result: { resultType: "complete", supportedVersions: [modern] } } }
const accepted: Letter = { name: "accepted", answer: { result: { protocolVersion: legacy } } }
const own: Letter = { name: "own", answer: failing(-32602) }
const bare: Letter = { name: "bare", answer: { ...failing(-32600), bare: true } }
const unsupported: Letter = { name: "unsupported", answer: failing(-32022, { supported: [future] }), proves: true }
const exited: Letter = { name: "exited", answer: { fault: { kind: "closed", message: "exited" } } }
const gone: Letter = { ...under(404, bare), proves: true }
const busy: Letter = { name: "busy", answer: { http: { status: 429 } }, proves: true }
const mismatch: Letter = { ...under(400, { name: "mismatch", answer: failing(-32020) }), proves: true }

const lettersFor = ({ method, stream, call }: Send, node: Node): ReadonlyArray<Letter> => {
  if (stream !== null && stream !== node.stream) return [exited]
  if (method.startsWith("notifications/"))
    return call === undefined ? [under(202, accepted)] : [under(202, result), gone]
  const isOpening = call === undefined && (method === "initialize" || method === "server/discover")
  if (isOpening) return [method === "initialize" ? accepted : result, own]
  if (stream !== null) return call === undefined ? [result, own] : [result, own, bare, unsupported]
  return call === undefined
    ? [under(200, result), under(400, own)]
    : [under(200, result), under(400, own), gone, ...(call === 0 ? [busy, mismatch] : [])]
}

const events = (node: Node): ReadonlyArray<Input> => {
  const { calls, stream, agreed, sessions } = node
  if (node.closed) return []
  const next = calls.findIndex(({ stage }) => stage === "unasked")
  // A server may give a session the id that the last one had.
  const ids = ["a", "b", "c", "d"]
    .filter((id) => !sessions.includes(id))
    .slice(0, 1)
    .concat(sessions.slice(0, 1))
  const answers = node.out.flatMap((sent) =>
    lettersFor(sent, node).flatMap((letter) =>
      (sent.method === "initialize" && letter === accepted && stream === null ? ids : [undefined]).map(
        (session): Input => ({ _tag: "Answer", ref: sent.ref, answer: letter.answer, session, letter })
      )
    )
  )
  return [
    ...(next === -1 ? [] : [{ _tag: "Request", call: next, wish: node.wishes[next] ?? {} } as const]),
    ...(calls[0]?.stage === "open" ? [{ _tag: "Cancel", call: 0 } as const] : []),
    ...answers,
    ...node.owed,
    // Era detection's own walk has its deadline and its retries.
    ...node.timers
      .filter((timer) => typeof timer === "number" || (stream !== null && timer !== "deadline"))
      .map((timer) => ({ _tag: "Timer", timer }) as const),
    ...(stream === null ? [] : [{ _tag: "Closed", stream, fault: { kind: "closed", message: "exited" } } as const]),
    ...(agreed?.terms.session === undefined ? [] : [{ _tag: "Lost", agreed: agreed.id } as const]),
    { _tag: "Answer", ref: -1, answer: own.answer },
    { _tag: "Close" }
  ]
}

/** Whether the manual lets a call go out again on these terms. */
const maySend = ({ sent, got, alike }: Seen, { terms }: Send, wish: Agreement.Wish | undefined): boolean => {
  if (sent === undefined || got?.proves || wish?.method === "tools/list") return true
  const changed = terms.revision.version !== sent.terms.revision.version
  if (got?.name === "bare") return changed
  return (
    got?.name === "own" &&
    alike === true &&
    (changed || (sent.terms.session !== undefined && terms.session !== sent.terms.session))
  )
}

type Draft = { -readonly [Key in keyof Node]: Node[Key] }

/** The observer's view once it has seen the event. */
const hear = (before: Node, event: Input): Draft => {
  const node: Draft = { ...before, owed: before.owed.filter((owed) => owed !== event) }
  if (event._tag === "Request" || event._tag === "Cancel")
    node.calls = node.calls.with(event.call, { stage: event._tag === "Request" ? "open" : "ended" })
  else if (event._tag === "Timer") node.timers = node.timers.filter((timer) => timer !== event.timer)
  else if (event._tag === "Closed") node.stream = null
  else if (event._tag === "Close") node.closed = true
  else if (event._tag === "Answer") {
    const sent = node.out.find(({ ref }) => ref === event.ref)
    node.out = node.out.filter((other) => other !== sent)
    if (event.session !== undefined) node.sessions = [...new Set([...node.sessions, event.session])]
    node.calls = node.calls.map((seen) => {
      if (sent === undefined || seen.sent?.terms !== sent.terms) return seen
      if (sent.call === undefined) return { ...seen, alike: event.letter?.name === "own" }
      return seen.sent === sent ? { ...seen, got: event.letter as Letter } : seen
    })
  }
  return node
}

/** Follows one command, and returns the law that it breaks, if any. */
const follow = (node: Draft, command: Agreement.Command): string | false | undefined => {
  const seen = "call" in command && command.call !== undefined ? node.calls[command.call] : undefined
  if (seen !== undefined && seen.stage !== "open") return "a call ends once, and nothing is done for it afterwards"
  switch (command._tag) {
    case "Send":
      if (command.method !== "notifications/initialized" || command.stream === null) node.out = [...node.out, command]
      if (command.stream !== null && command.stream !== node.stream) return "it sends only on the stream in use"
      if (seen === undefined || command.call === undefined) return undefined
      node.calls = node.calls.with(command.call, { stage: "open", sent: command })
      if (command.terms !== node.agreed?.terms) return "a call is sent only on the terms that are agreed"
      return !maySend(seen, command, node.wishes[command.call]) && "a request runs at most once"
    case "Deliver":
    case "Fail": {
      node.calls = node.calls.with(command.call, { stage: "ended" })
      const mayHaveRun = seen?.sent !== undefined && (seen.got === undefined || seen.got === exited)
      const denies = command._tag === "Fail" && command.failure._tag !== "OutcomeUnknown"
      return mayHaveRun && denies && "a request that may have run is never said not to have"
    }
    case "EndSession": {
      const { session } = command.terms
      node.sessions = node.sessions.filter((id) => id !== session)
      const inUse = node.agreed?.terms.session === session || node.out.some(({ terms }) => terms.session === session)
      return inUse && "a session is not ended while it is in use"
    }
    case "Negotiating":
      if (node.negotiating) return "all calls share one negotiation"
      node.negotiating = true
      return undefined
    case "Negotiated":
      return void Object.assign(node, { negotiating: false, agreed: command.agreed ?? null })
    case "Retired":
      return void (node.agreed = null)
    case "Abandon":
      return void (node.out = node.out.filter(({ ref }) => ref !== command.ref))
    case "StartTimer":
      return void (node.timers = [...node.timers, command.timer])
    case "StopTimer":
      return void (node.timers = node.timers.filter((timer) => timer !== command.timer))
    case "Connect":
    case "Disconnect":
      return void (node.stream = command._tag === "Connect" ? command.stream : null)
    case "Relist":
      return void (node.owed = [...node.owed, { _tag: "Relisted", call: command.call }])
    case "Recall":
      return void (node.owed = [{ _tag: "Recalled" }, { _tag: "Recalled", version: modern }])
    default:
      return undefined
  }
}

/** Numbers and session ids only tell things apart, and words decide nothing, so a key has neither. */
const key = (node: Node): string => {
  if (node.closed) return "closed"
  const { state } = node
  const seen: Array<unknown> = []
  const n = (value: unknown): number => (seen.includes(value) ? seen.indexOf(value) : seen.push(value) - 1)
  const agreed = (it: Agreement.Agreed | null): unknown =>
    it && [n(it.id), n(it.stream), n(it.terms.session), it.terms.revision.era, it.assumed, it.heard, !it.description]
  const answer = (it: Answer | null): unknown => it && (it.error?.code ?? Object.keys(it)[0])
  const { detection, offer } = state.negotiation ?? {}
  return JSON.stringify([
    n(state.stream),
    [agreed(state.agreed), state.live, state.doubt?.prior, state.over !== null],
    state.calls.length > 0 && state.failed?.failure._tag,
    detection && [detection.phase, detection.open.map(({ ref }) => n(ref)), detection.grounds, detection.modern],
    detection && [answer(detection.held?.answer ?? null), detection.restartedAfterExit, detection.restartedForEra],
    state.calls.map((open) => [
      [open.call, open.stage, open.history, open.wary, open.failure?._tag, answer(open.answer)],
      open.stage === "out" || open.stage === "checking"
        ? [n(open.ref), agreed(open.under), answer(open.control)]
        : [open.stage === "pausing" && n(open.ref), open.failure && open.under?.terms.revision.era]
    ]),
    state.controls.map(({ ref, under }) => [n(ref), n(under.id)]),
    [n(offer?.session), state.leaving.map(({ session }) => n(session)), node.sessions.map(n)],
    node.calls.map(({ stage, got, alike }) => [stage, got?.name, alike]),
    [
      node.out.map(({ ref, stream }) => [n(ref), n(stream)]),
      node.timers.map((timer) => (typeof timer === "string" ? timer : String(n(timer)))).toSorted(),
      node.owed.length
    ]
  ])
}

const observe = (before: Node, event: Input, step: Agreement.Step): Transition<Node> => {
  const rules = step.decisions.map(({ rule }) => rule)
  if (event._tag === "Answer" && event.ref === -1) {
    const unchanged = step.commands.length === 0 && key({ ...before, state: step.state }) === key(before)
    return { node: before, rules, laws: { "a late or stray event changes nothing": unchanged } }
  }
  const node = hear(before, event)
  node.state = step.state
  if (event._tag === "Recalled") node.owed = []
  const broken = step.commands.map((command) => follow(node, command)).filter((law) => typeof law === "string")
  const isIdle = !node.negotiating && node.calls.every(({ stage }) => stage !== "open")
  const answered = event._tag === "Answer" ? before.out.find(({ ref }) => ref === event.ref) : undefined
  const cleared = answered?.method === "ping" && event.letter?.name === "result"
  const laws = {
    ...Object.fromEntries(broken.map((law) => [law, false])),
    "a handler's error costs neither the verdict nor the session": !cleared || node.agreed === before.agreed,
    "a session that is given up gets its DELETE":
      !isIdle || node.sessions.every((session) => session === node.agreed?.terms.session),
    "nothing is waited for once the calls have ended": !isIdle || node.out.length + node.timers.length === 0,
    "closing ends every call and every session": !node.closed || (isIdle && node.agreed === null)
  }
  // A timer that is only set again leads nowhere new.
  return { node: event._tag === "Timer" && key(node) === key(before) ? before : node, rules, laws }
}

const call = { method: "tools/call" }
const [stream, exchange] = [{ kind: "stream", restartable: true }, { kind: "exchange" }] as const

const settings: ReadonlyArray<readonly [Agreement.Settings, ...Array<Agreement.Wish>]> = [
  [{ traits: stream, opening: "lazy" }, call, call],
  [{ traits: stream }, call, { ...call, continues: true }],
  [{ traits: { kind: "stream" }, mode: modern }, { method: "tools/list" }, { described: true }],
  [{ traits: exchange, store: true }, call, call],
  [{ traits: exchange, opening: "lazy" }, call, { method: "notifications/x", notification: true }]
]

export const model = (step: typeof Agreement.step): Model<Node, Input> => ({
  starts: settings.map(([setting, ...wishes]) => {
    const state = Agreement.initial({ ...setting, revisions: [modern, legacy] })
    return {
      setting,
      node: {
        state: { ...state, config: { ...state.config, retries: 1 } },
        wishes,
        calls: wishes.map(() => ({ stage: "unasked" })),
        out: [],
        timers: [],
        owed: [],
        sessions: [],
        stream: null,
        agreed: null,
        negotiating: false,
        closed: false
      }
    }
  }),
  events,
  next: (node, event) => observe(node, event, step(node.state, event)),
  key,
  name: ({ closed, negotiating, agreed, state }) =>
    closed
      ? "closed"
      : negotiating
        ? "negotiating"
        : agreed === null
          ? "none"
          : state.agreed?.assumed
            ? "assumed"
            : "agreed",
  ending: {
    isEnd: ({ calls, closed }) => closed || calls.every(({ stage }) => stage === "ended"),
    isLastResort: ({ _tag }) => _tag === "Close" || _tag === "Cancel"
  }
})
