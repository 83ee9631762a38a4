/** Content blocks for a peer that lacks their type. What cannot be carried is named in text, never just left out. */
import * as Predicate from "effect/Predicate"
import { fieldsOf } from "../Envelope.ts"
import type { JsonObject } from "../JsonRpc.ts"
import type { Revision } from "../Revision.ts"
import * as Verbatim from "../Verbatim.ts"
import { itemsOf, omit, set, within } from "./Edit.ts"

const fieldsOfType: ReadonlyMap<unknown, ReadonlyArray<string>> = new Map([
  ["audio", ["data", "mimeType"]],
  ["resource_link", ["uri", "name", "title", "description", "mimeType", "size", "icons"]],
  ["tool_use", ["id", "name", "input"]],
  ["tool_result", ["toolUseId", "content", "structuredContent", "isError"]]
])

/** What every type of block may have: annotations, `_meta` and fields that we do not know. */
const sharedFields = (block: JsonObject): JsonObject => omit(block, fieldsOfType.get(block.type) ?? [])

const join = (parts: ReadonlyArray<unknown>, separator: string): string =>
  parts.filter(Predicate.isString).join(separator)

const jsonOf = (block: JsonObject, key: string): string | undefined =>
  block[key] === undefined ? undefined : Verbatim.stringify(Verbatim.member(block, key))

const describe = (value: unknown): string => {
  const block = fieldsOf(value)
  switch (block.type) {
    case "text":
      return join([block.text], "")
    case "resource_link":
      return join(
        [`Resource ${join([block.uri, block.title ?? block.name, block.mimeType], ", ")}`, block.description],
        "\n"
      )
    case "resource": {
      const { uri, text } = fieldsOf(block.resource)
      return join([join(["Resource", uri], " "), text], "\n")
    }
    case "tool_use":
      return join(["Tool call", block.id, block.name, jsonOf(block, "input")], " ")
    case "tool_result": {
      const heading = join([block.isError === true ? "Tool error" : "Tool result", block.toolUseId], " ")
      return join([heading, ...itemsOf(block.content).map(describe), jsonOf(block, "structuredContent")], "\n")
    }
    default:
      return `[Left out, as this MCP revision cannot carry it here: ${join([block.type, block.mimeType], ", ")}]`
  }
}

const asText = (block: JsonObject): JsonObject => ({ ...sharedFields(block), type: "text", text: describe(block) })

/** A block of a tool's result or of a prompt. */
export const block = (content: JsonObject, { features }: Revision): JsonObject => {
  if (content.type === "resource_link" && !features.resourceLinks) return asText(content)
  if (content.type !== "audio" || features.audio) return content
  const resource = { uri: "urn:mcp-negotiate:audio", mimeType: content.mimeType, blob: content.data }
  return { ...sharedFields(content), type: "resource", resource }
}

/** A block of a sampling message, where no embedded resource can stand in for audio. */
const sampled = (content: JsonObject, { features }: Revision): JsonObject =>
  content.type === "tool_use" || content.type === "tool_result" || (content.type === "audio" && !features.audio)
    ? asText(content)
    : content

/** Sampling messages for a revision in which each holds one block: a list becomes a run of messages. */
export const split = (params: JsonObject, revision: Revision): JsonObject => {
  const shaped = within(params, "messages", (message) => {
    const readable = within(message, "content", (content) => sampled(content, revision))
    return Array.isArray(readable.content) ? readable.content.map((one) => set(readable, "content", one)) : readable
  })
  return shaped === params || !Array.isArray(shaped.messages) ? shaped : set(shaped, "messages", shaped.messages.flat())
}

/** A sampling answer for such a revision. There can be only one message, so several blocks become one text. */
export const merge = (answer: JsonObject, revision: Revision): JsonObject => {
  const { content } = answer
  const single: unknown = !Array.isArray(content)
    ? content
    : content.length === 1
      ? content[0]
      : { type: "text", text: content.map(describe).join("\n\n") }
  return within(set(answer, "content", single), "content", (one) => sampled(one, revision))
}
