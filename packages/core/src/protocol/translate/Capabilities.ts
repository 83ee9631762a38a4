/**
 * Capabilities: what a revision can declare, what a question needs, and what two sides share.
 *
 * `extensions` is kept in every revision. Capabilities have always been an open set, and legacy SDKs read the field
 * in `initialize`, so extensions are negotiated per session just as they are per request. The tasks extension
 * alone is defined for no legacy revision.
 */
import * as Predicate from "effect/Predicate"
import { fieldsOf } from "../Envelope.ts"
import { Code, type ErrorObject, type JsonObject } from "../JsonRpc.ts"
import type { Feature, Revision } from "../Revision.ts"
import * as Tasks from "../Tasks.ts"
import { itemsOf, omit, omitWithin, within } from "./Edit.ts"

/** A capability, or some fields of one, that only revisions with the feature can declare. */
type Gate = readonly [feature: Feature, capability: string, fields?: ReadonlyArray<string>]

const clientGates: ReadonlyArray<Gate> = [
  ["elicitation", "elicitation"],
  ["elicitationModes", "elicitation", ["form", "url"]],
  ["samplingTools", "sampling", ["tools", "context"]],
  ["rootsChanged", "roots", ["listChanged"]],
  ["tasks", "tasks"]
]

const serverGates: ReadonlyArray<Gate> = [
  ["completions", "completions"],
  ["tasks", "tasks"]
]

const gated = (capabilities: JsonObject, gates: ReadonlyArray<Gate>, { features }: Revision): JsonObject =>
  gates.reduce(
    (kept, [feature, capability, fields]) => {
      if (features[feature]) return kept
      return fields === undefined ? omit(kept, [capability]) : within(kept, capability, (value) => omit(value, fields))
    },
    features.resultType ? capabilities : omitWithin(capabilities, "extensions", [Tasks.extension])
  )

const urlOnly = (elicitation: JsonObject): boolean => elicitation.url !== undefined && elicitation.form === undefined

/** A client's capabilities as that revision declares them. */
export const client = (capabilities: JsonObject, revision: Revision): JsonObject => {
  // Without its modes, what is left of such a declaration would promise forms.
  const unspeakable = !revision.features.elicitationModes && urlOnly(fieldsOf(capabilities.elicitation))
  return gated(unspeakable ? omit(capabilities, ["elicitation"]) : capabilities, clientGates, revision)
}

/** A server's capabilities as that revision declares them. */
export const server = (capabilities: JsonObject, revision: Revision): JsonObject =>
  gated(capabilities, serverGates, revision)

const none: JsonObject = Object.freeze({})

const capabilityOf: ReadonlyMap<string, string> = new Map([
  ["elicitation/create", "elicitation"],
  ["sampling/createMessage", "sampling"],
  ["roots/list", "roots"]
])

/** The capabilities of a client that answers these methods. */
export const impliedBy = (methods: ReadonlyArray<string>): JsonObject =>
  Object.fromEntries([...capabilityOf].filter(([method]) => methods.includes(method)).map(([, name]) => [name, {}]))

/** The capabilities that a client must have declared to be asked this. */
export const neededFor = (question: {
  readonly method: string
  readonly params?: JsonObject | undefined
}): JsonObject => {
  const { method, params = none } = question
  if (method === "elicitation/create") return { elicitation: params.mode === "url" ? { url: {} } : { form: {} } }
  const usesTools = method === "sampling/createMessage" && (params.tools ?? params.toolChoice) !== undefined
  return usesTools ? { sampling: { tools: {} } } : impliedBy([method])
}

const lacking = (needed: JsonObject, declared: JsonObject): JsonObject | undefined => {
  const gaps = Object.entries(needed).flatMap(([name, need]) => {
    const have = Object.hasOwn(declared, name) ? declared[name] : undefined
    if (Predicate.isObject(need)) {
      const gap = Predicate.isObject(have) ? lacking(need, have) : need
      return gap === undefined ? [] : [[name, gap] as const]
    }
    const met = Array.isArray(need) ? need.every((item) => itemsOf(have).includes(item)) : need === have
    return met ? [] : [[name, need] as const]
  })
  return gaps.length === 0 ? undefined : Object.fromEntries(gaps)
}

/** The part of `needed` that a client has not declared, if any. An `elicitation` that names no mode means forms. */
export const missing = (needed: JsonObject, declared: JsonObject): JsonObject | undefined =>
  lacking(
    needed,
    within(declared, "elicitation", (modes) => (urlOnly(modes) ? modes : { form: none, ...modes }))
  )

/** The error for a client that has not declared all of `needed`, if it has not. */
export const refusal = (needed: JsonObject, declared: JsonObject): ErrorObject | undefined => {
  const requiredCapabilities = missing(needed, declared)
  if (requiredCapabilities === undefined) return undefined
  const message = `This request needs client capabilities that were not declared: ${JSON.stringify(requiredCapabilities)}.`
  return { code: Code.MissingCapability, message, data: { requiredCapabilities } }
}

/** The extensions that both sides declare, with their side's settings. */
export const mutualExtensions = (ours: JsonObject, theirs: JsonObject): JsonObject => {
  if (ours.extensions === undefined || theirs.extensions === undefined) return none
  const mutual = Object.entries(fieldsOf(theirs.extensions)).filter(
    ([id, settings]) => Object.hasOwn(fieldsOf(ours.extensions), id) && Predicate.isObject(settings)
  )
  return mutual.length === 0 ? none : Object.fromEntries(mutual)
}
