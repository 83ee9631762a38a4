/** Era detection beside an observer, which knows only the events that went in and the commands that came out. */
import { Detection } from "mcp-negotiate/machines"
import { configs, legacy, type Letter, lettersOn, modern } from "./Alphabet.ts"
import type { Model, Transition } from "./Walk.ts"

interface Node {
  readonly state: Detection.State
  readonly ended: boolean
  readonly onStream: boolean
  readonly timers: ReadonlyArray<Detection.Timer>
  /** Whether the server's last word on its era rules out `initialize`. */
  readonly modernHeard: boolean
  /** Whether the probe was last given up for silence, an empty stream, an exit or a 5xx, and not for a refusal. */
  readonly guessed: boolean
  readonly connects: number
}

/** An event, with the letter that it carries. */
type Input = Detection.Event & { readonly letter?: Letter }

const priors: ReadonlyArray<Detection.Prior | undefined> = [
  undefined,
  { _tag: "Doubted" },
  { _tag: "Refused" },
  ...[modern, legacy].flatMap((version) => [{ _tag: "Stored", version } as const, { _tag: "Listed", version } as const])
]

const starts = priors.map((prior): Input => ({ _tag: "Start", prior }))

const untimely: ReadonlyArray<Input> = [
  ...(["deadline", "silence", "linger", "backoff"] as const).map((timer) => ({ _tag: "Timer", timer }) as const),
  { _tag: "Connected" },
  { _tag: "Closed", fault: { kind: "closed", message: "exited" } },
  { _tag: "Closed", fault: { kind: "unreachable", message: "not found" } },
  { _tag: "Closed", fault: { kind: "unreachable", message: "refused", http: { status: 401 } } }
]

const garbled: Input = { _tag: "Answer", ref: null, answer: { unreadable: { message: "It sent id 0." } } }

const events = ({ state, onStream }: Node): ReadonlyArray<Input> => {
  const letters = lettersOn(onStream ? "stream" : "exchange")
  const answers = (ref: number | null, some: ReadonlyArray<Letter>): ReadonlyArray<Input> =>
    some.map((letter) => ({ _tag: "Answer", ref, answer: letter.answer, letter }))
  const errors = letters.filter(({ answer }) => answer.error !== undefined)
  return [
    ...(state.phase === "idle" ? starts : starts.slice(0, 1)),
    ...untimely,
    ...(onStream ? [] : state.open.map(({ ref }): Input => ({ _tag: "Timer", timer: "silence", emptyStream: ref }))),
    // Any open message may be answered next, which is every reordering.
    ...state.open.flatMap(({ ref }) => answers(ref, letters)),
    ...(onStream ? answers(null, errors) : []),
    ...(onStream ? [garbled] : []),
    ...(onStream ? errors.map((letter): Input => ({ _tag: "Overheard", answer: letter.answer, letter })) : []),
    // A late or repeated answer, to a message that is no longer open.
    ...answers(0, letters.slice(0, 2))
  ]
}

const observe = (before: Node, event: Input, step: Detection.Step): Transition<Node> => {
  const { config } = before.state
  const { commands, state } = step
  const rules = step.decision === undefined ? [] : [step.decision.rule]
  const isStale =
    before.ended ||
    (event._tag === "Answer" && event.ref === 0) ||
    (event._tag === "Timer" && !before.timers.includes(event.timer))
  const unchanged =
    commands.length === 0 && (state === before.state || JSON.stringify(state) === JSON.stringify(before.state))
  if (isStale || unchanged) return { node: before, rules, laws: { "a late or stray event changes nothing": unchanged } }

  const { open, held } = before.state
  const asked =
    event._tag === "Answer"
      ? open.find(({ ref }) => (event.ref === null ? ref !== held?.to.ref : ref === event.ref))
      : undefined
  const letter = asked?.method === "server/discover" || event._tag === "Overheard" ? event.letter : undefined
  const speaks = (ours: ReadonlyArray<string>): boolean => letter?.names.some((name) => ours.includes(name)) === true
  const status = letter?.answer.http?.status ?? 0
  const pointsAtLegacy = speaks(config.legacy) && !speaks(config.modern)
  const modernHeard = letter?.isModern === true ? !pointsAtLegacy : before.modernHeard
  const gaveUp = event._tag === "Closed" || (event._tag === "Timer" && event.timer === "silence" && before.onStream)
  const onEmpty = event._tag === "Timer" && event.emptyStream !== undefined && state.open.length > 1
  const wasEmpty = !before.onStream && (open.length > 1 || held !== null) && before.guessed
  const guessed = letter === undefined ? before.guessed || gaveUp || onEmpty : status >= 500 || wasEmpty

  const timers = new Set(before.timers)
  if (event._tag === "Timer") timers.delete(event.timer)
  for (const command of commands) {
    if (command._tag === "StartTimer") timers.add(command.timer)
    if (command._tag === "StopTimer") timers.delete(command.timer)
  }
  const of = <Tag extends Detection.Command["_tag"]>(
    tag: Tag
  ): ReadonlyArray<Extract<Detection.Command, { _tag: Tag }>> =>
    commands.filter((command): command is Extract<Detection.Command, { _tag: Tag }> => command._tag === tag)
  const [verdict, failure] = [of("Settle")[0]?.verdict, of("Fail")[0]?.failure]
  const ends = of("Settle").length + of("Fail").length
  const listed = verdict?.description?.supportedVersions ?? [verdict?.description?.protocolVersion]
  const sends = (method: string): boolean => of("Send").some((send) => send.method === method)

  const node: Node = {
    state,
    ended: ends > 0,
    onStream: before.onStream || of("Connect").length > 0,
    timers: ends > 0 ? [] : [...timers].sort(),
    modernHeard,
    guessed,
    connects: before.connects + of("Connect").length
  }
  const laws = {
    "it ends once, with its last command":
      ends === 0 || (ends === 1 && ["Settle", "Fail"].includes(commands.at(-1)?._tag ?? "")),
    "the deadline runs until it ends": ends > 0 || timers.has("deadline"),
    "it waits only for something that can come":
      ends > 0 || timers.size > 1 || (node.onStream && state.open.length > 0),
    "it sends only versions that it speaks, each in its own era": of("Send").every(({ method, version }) =>
      config[method === "server/discover" ? "modern" : "legacy"].includes(version)
    ),
    "the agreed version is one that both speak":
      verdict === undefined ||
      (config[verdict.era].includes(verdict.version) &&
        (verdict.description === null
          ? event._tag === "Start" || (event._tag === "Overheard" && speaks([verdict.version]))
          : Array.isArray(listed) && listed.includes(verdict.version))),
    "it never falls back after a modern answer": !(modernHeard && sends("initialize")),
    "silence with no headers never leads from the probe to initialize": !(
      event._tag === "Timer" &&
      event.timer === "silence" &&
      event.emptyStream === undefined &&
      !before.onStream &&
      open[0]?.method === "server/discover" &&
      sends("initialize")
    ),
    "a garbled reply answers nothing, and is not waited out until the deadline":
      event !== garbled || (state.open.length === open.length && of("Send").length + ends === 0 && timers.size > 1),
    "a guess is never stored": !(guessed && verdict?.era === "legacy" && of("Remember").length > 0),
    "it connects again only where it can, and at most twice":
      node.connects <= (config.traits.restartable ? 2 : config.traits.fallback ? 1 : 0),
    "a mismatch names both lists":
      failure?._tag !== "VersionMismatch" ||
      [...config.modern, ...config.legacy, ...failure.theirs].every((version) => failure.message.includes(version)),
    "every end has a reason": ends === 0 || rules.length > 0
  }
  return { node, rules, laws }
}

/** Refs only tell messages apart, and the wording of a failure decides nothing, so neither is part of a key. */
const key = ({ state, ...observed }: Node): string => {
  if (observed.ended) return state.phase
  const { config: _config, nextRef: _nextRef, open, held, tried, beforeFallback, ...rest } = state
  const sent = [...open, ...(held === null ? [] : [held.to])].map(({ method, version }) => method + version)
  return JSON.stringify([observed, rest, sent, held?.answer, tried.toSorted(), beforeFallback !== null])
}

export const model = (step: typeof Detection.step): Model<Node, Input> => ({
  starts: configs.map((config) => ({
    setting: config,
    node: {
      state: Detection.initial(config),
      ended: false,
      onStream: config.traits.kind === "stream",
      timers: [],
      modernHeard: false,
      guessed: false,
      connects: 0
    }
  })),
  events,
  next: (node, event) => observe(node, event, step(node.state, event)),
  key,
  name: ({ state }) => state.phase,
  ending: { isEnd: ({ ended }) => ended, isLastResort: (event) => event._tag === "Timer" && event.timer === "deadline" }
})
