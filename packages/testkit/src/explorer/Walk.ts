/** A breadth-first walk of every state that a machine can reach, so that a broken law comes with a shortest path. */

/** A law that does not hold, and the shortest run of events that shows it. */
export interface Violation {
  /** The law, in words. */
  readonly law: string
  /** The events, from the initial state. */
  readonly events: ReadonlyArray<unknown>
}

/** A kind of transition that was seen, between states as the manual names them. */
export interface Edge {
  /** The state before. */
  readonly from: string
  /** The state after. */
  readonly to: string
  /** The id of the rule that fired. */
  readonly rule: string
}

/** What a walk of one machine found. */
export interface Report {
  /** How many states were reached. */
  readonly states: number
  /** How many steps were taken from them. */
  readonly transitions: number
  /** Each kind of step, once. */
  readonly edges: ReadonlyArray<Edge>
  /** One for each law that is broken. */
  readonly violations: ReadonlyArray<Violation>
}

export interface Transition<Node> {
  readonly node: Node
  readonly rules: ReadonlyArray<string>
  /** Each law, and whether this transition keeps it. */
  readonly laws: Readonly<Record<string, boolean>>
}

/** A machine's state together with what an outside observer has seen of it. */
export interface Model<Node, Event> {
  /** Walked one after another: no state is shared between two starts. */
  readonly starts: ReadonlyArray<{ readonly node: Node; readonly setting: unknown }>
  readonly events: (node: Node) => ReadonlyArray<Event>
  readonly next: (node: Node, event: Event) => Transition<Node>
  /** Equal for nodes that have the same future. */
  readonly key: (node: Node) => string
  readonly name: (node: Node) => string
  /** For a machine that must come to an end: which nodes are ends, and which events are a last resort. */
  readonly ending?: { readonly isEnd: (node: Node) => boolean; readonly isLastResort: (event: Event) => boolean }
}

interface Visit<Node> {
  readonly node: Node
  readonly parent: Visit<Node> | undefined
  readonly event: unknown
  /** Successors by any event but a last resort, leaving out events that changed nothing. */
  readonly successors: Set<Visit<Node>>
}

/** Beyond this, some count in the state is taken to be unbounded. */
const mostStates = 200_000

const pathTo = <Node>(visit: Visit<Node> | undefined): ReadonlyArray<unknown> => {
  const events = []
  for (let at = visit; at !== undefined; at = at.parent) events.unshift(at.event)
  return events
}

/** A state that lies on a cycle or leads to one, found by peeling off those whose successors are all peeled. */
const onCycle = <Node>(visits: ReadonlyArray<Visit<Node>>): Visit<Node> | undefined => {
  const left = new Set(visits.toReversed())
  for (let size = -1; size !== left.size;) {
    size = left.size
    for (const visit of left) if (![...visit.successors].some((next) => left.has(next))) left.delete(visit)
  }
  return left.values().next().value
}

export const walk = <Node, Event>(model: Model<Node, Event>): Report => {
  const edges = new Map<string, Edge>()
  const violations = new Map<string, Violation>()
  let [states, transitions] = [0, 0]
  const breach = (law: string, events: ReadonlyArray<unknown>): void => {
    if (events.length < (violations.get(law)?.events.length ?? Infinity)) violations.set(law, { law, events })
  }

  for (const { node, setting } of model.starts) {
    const seen = new Map<string, Visit<Node>>([
      [model.key(node), { node, parent: undefined, event: setting, successors: new Set() }]
    ])
    for (const visit of seen.values()) {
      if (seen.size > mostStates) {
        breach("the states are finite", pathTo(visit))
        break
      }
      for (const event of model.events(visit.node)) {
        transitions++
        let step: Transition<Node>
        try {
          step = model.next(visit.node, event)
        } catch {
          breach("every event is taken in every state", [...pathTo(visit), event])
          continue
        }
        for (const law in step.laws) if (step.laws[law] !== true) breach(law, [...pathTo(visit), event])
        const [from, to] = [model.name(visit.node), model.name(step.node)]
        for (const rule of step.rules) edges.set(`${from} ${to} ${rule}`, { from, to, rule })
        if (step.node === visit.node) continue
        const key = model.key(step.node)
        const next = seen.get(key) ?? { node: step.node, parent: visit, event, successors: new Set() }
        seen.set(key, next)
        if (model.ending?.isLastResort(event) === false) visit.successors.add(next)
      }
    }
    states += seen.size
    const { ending } = model
    if (ending === undefined || seen.size > mostStates) continue
    // With no cycle and no dead end, every path reaches a verdict or an error, and none needs the deadline to.
    const stuck = [...seen.values()].find((visit) => !ending.isEnd(visit.node) && visit.successors.size === 0)
    if (stuck !== undefined) breach("a verdict or an error is always reachable", pathTo(stuck))
    const looping = onCycle([...seen.values()])
    if (looping !== undefined) breach("no run goes on for ever", pathTo(looping))
  }
  return { states, transitions, edges: [...edges.values()], violations: [...violations.values()] }
}
