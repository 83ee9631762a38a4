/** Change notifications, and the filters that select them. */
import * as Predicate from "effect/Predicate"
import { fieldsOf } from "./Envelope.ts"
import type { JsonObject, Notification } from "./JsonRpc.ts"
import * as Tasks from "./Tasks.ts"

/** The changes to listen for. */
export interface Filter {
  /** Whether to hear that the list of tools has changed. */
  readonly toolsListChanged?: boolean | undefined
  /** Whether to hear that the list of prompts has changed. */
  readonly promptsListChanged?: boolean | undefined
  /** Whether to hear that the list of resources has changed. */
  readonly resourcesListChanged?: boolean | undefined
  /** The URIs of the resources whose updates to hear. */
  readonly resourceSubscriptions?: ReadonlyArray<string> | undefined
  /** The ids of the tasks whose states to hear. Both sides must declare the tasks extension, which is modern. */
  readonly taskIds?: ReadonlyArray<string> | undefined
}

export const resourceUpdated = "notifications/resources/updated"

const lists = ["tools", "prompts", "resources"] as const

const isPartOf = (whole: string, uri: unknown): boolean =>
  typeof uri === "string" && uri.startsWith(whole) && (whole.endsWith("/") || /^[/?#]/.test(uri.slice(whole.length)))

/** A server may choose to tell of a part of a watched resource. `parts` is for those who pass on what it has chosen. */
export const matches = (filter: Filter, { method, params }: Notification, parts = false): boolean =>
  method === resourceUpdated
    ? filter.resourceSubscriptions?.some((uri) => uri === params?.uri || (parts && isPartOf(uri, params?.uri))) === true
    : method === Tasks.changed
      ? filter.taskIds?.some((id) => id === params?.taskId) === true
      : lists.some((list) => method === `notifications/${list}/list_changed` && filter[`${list}ListChanged`] === true)

/** The part of a requested filter that a server with these capabilities honours. */
export const honoured = (requested: unknown, capabilities: JsonObject): Filter => {
  const wanted = fieldsOf(requested)
  const { resourceSubscriptions: uris, taskIds } = wanted
  return {
    ...Object.fromEntries(
      lists
        .filter((list) => wanted[`${list}ListChanged`] === true && fieldsOf(capabilities[list]).listChanged === true)
        .map((list) => [`${list}ListChanged`, true])
    ),
    ...(Array.isArray(uris) &&
      fieldsOf(capabilities.resources).subscribe === true && {
        resourceSubscriptions: uris.filter(Predicate.isString)
      }),
    ...(Array.isArray(taskIds) && Tasks.hasExtension(capabilities) && { taskIds: taskIds.filter(Predicate.isString) })
  }
}
