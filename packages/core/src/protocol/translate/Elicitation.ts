/** Elicitation forms for clients with fewer kinds of field, and their answers put back as the handler asked. */
import * as Predicate from "effect/Predicate"
import { fieldsOf } from "../Envelope.ts"
import type { JsonObject } from "../JsonRpc.ts"
import type { Revision } from "../Revision.ts"
import { itemsOf, mapValues, omit, set, within } from "./Edit.ts"

interface Choice {
  readonly value: unknown
  readonly title: unknown
}

/** One choice of a multi-select field, asked as a boolean field of its own under `key`. */
interface Checkbox extends Choice {
  readonly key: string
}

const choicesOf = (schema: JsonObject): ReadonlyArray<Choice> =>
  Array.isArray(schema.enum)
    ? itemsOf(schema.enum).map((value) => ({ value, title: value }))
    : itemsOf(schema.oneOf ?? schema.anyOf)
        .map(fieldsOf)
        .map((choice) => ({ value: choice.const, title: choice.title ?? choice.const }))

/** The checkboxes of each multi-select field. Their keys follow from the form alone, so `lift` needs no state. */
const checkboxesOf = (form: JsonObject): ReadonlyMap<string, ReadonlyArray<Checkbox>> => {
  const fields = fieldsOf(form.properties)
  const taken = new Set(Object.keys(fields))
  const claim = (wanted: string): string => {
    let key = wanted
    while (taken.has(key)) key += "_"
    taken.add(key)
    return key
  }
  return new Map(
    Object.entries(fields)
      .filter(([, field]) => fieldsOf(field).type === "array")
      .map(([name, field]) => [
        name,
        choicesOf(fieldsOf(fieldsOf(field).items)).map((choice, at) => ({ ...choice, key: claim(`${name}_${at + 1}`) }))
      ])
  )
}

const checkbox = (name: string, field: JsonObject, choice: Choice): JsonObject => {
  const { minItems, maxItems } = field
  const description = [
    field.description,
    typeof minItems === "number" && `Choose at least ${minItems}.`,
    typeof maxItems === "number" && `Choose at most ${maxItems}.`
  ].filter(Predicate.isString)
  return {
    ...omit(field, ["items", "minItems", "maxItems"]),
    type: "boolean",
    title: [field.title ?? name, choice.title].filter(Predicate.isString).join(": "),
    ...(description.length > 0 && { description: description.join(" ") }),
    default: itemsOf(field.default).includes(choice.value)
  }
}

const singleSelect = (field: unknown): unknown => {
  if (!Predicate.isObject(field) || !Array.isArray(field.oneOf)) return field
  const choices = choicesOf(field)
  return {
    ...omit(field, ["oneOf"]),
    enum: choices.map(({ value }) => value),
    enumNames: choices.map(({ title }) => title)
  }
}

const withoutSelects = (form: JsonObject): JsonObject => {
  const shaped = within(form, "properties", (fields) => mapValues(fields, singleSelect))
  const checkboxes = checkboxesOf(form)
  if (checkboxes.size === 0) return shaped
  const fields = Object.entries(fieldsOf(shaped.properties)).flatMap(
    ([name, field]) =>
      checkboxes.get(name)?.map((box) => [box.key, checkbox(name, fieldsOf(field), box)] as const) ?? [
        [name, field] as const
      ]
  )
  const required = Array.isArray(form.required)
    ? form.required.filter((name: string) => !checkboxes.has(name))
    : undefined
  return set(set(shaped, "properties", Object.fromEntries(fields)), "required", required)
}

/** The params of `elicitation/create`. */
export const question = (params: JsonObject, { features }: Revision): JsonObject => {
  if (params.mode === "url") {
    // The id only has to tell one interaction from another, which its URL does.
    return features.elicitationIds
      ? set(params, "elicitationId", params.elicitationId ?? params.url)
      : omit(params, ["elicitationId"])
  }
  const shaped = features.elicitationModes ? params : omit(params, ["mode"])
  return features.selectFields ? shaped : within(shaped, "requestedSchema", withoutSelects)
}

/** An accepted form with the default of each field that the user left out. */
export const withDefaults = (params: JsonObject | undefined, answer: JsonObject): JsonObject => {
  if (answer.action !== "accept") return answer
  const content = fieldsOf(answer.content)
  const defaults = Object.entries(fieldsOf(fieldsOf(params?.requestedSchema).properties))
    .map(([name, field]) => [name, fieldsOf(field).default] as const)
    .filter(
      ([name, value]) => Predicate.isNotNullish(value) && (!Object.hasOwn(content, name) || content[name] === undefined)
    )
  return defaults.length === 0 ? answer : { ...answer, content: { ...content, ...Object.fromEntries(defaults) } }
}

/** An answer with its checkboxes gathered into the lists that the form asked for. */
export const lift = (params: JsonObject | undefined, answer: JsonObject, { features }: Revision): JsonObject => {
  if (features.selectFields || answer.action !== "accept") return answer
  const form = fieldsOf(params?.requestedSchema)
  let content = fieldsOf(answer.content)
  for (const [name, boxes] of checkboxesOf(form)) {
    const given = content
    const rest = omit(
      given,
      boxes.map(({ key }) => key)
    )
    if (rest === given && (Object.hasOwn(given, name) || !itemsOf(form.required).includes(name))) continue
    content = { ...rest, [name]: boxes.filter(({ key }) => given[key] === true).map(({ value }) => value) }
  }
  return content === fieldsOf(answer.content) ? answer : { ...answer, content }
}
