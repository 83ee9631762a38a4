/** The two kinds of task: those of 2025-11-25, which a client asks for, and the modern extension's, which a server starts. */
import { fieldsOf } from "./Envelope.ts"
import type { JsonObject } from "./JsonRpc.ts"

export const extension = "io.modelcontextprotocol/tasks"

/** The extension's methods, each of which names a task in `taskId`. */
export const methods = ["tasks/get", "tasks/update", "tasks/cancel"]

/** How the extension tells a subscriber of a task's state. */
export const changed = "notifications/tasks"

/** The `_meta` key that ties a message to a legacy task. */
export const related = "io.modelcontextprotocol/related-task"

/** The capabilities that declare the extension. */
export const declaration: JsonObject = { extensions: { [extension]: {} } }

export const hasExtension = (capabilities: unknown): boolean =>
  fieldsOf(fieldsOf(capabilities).extensions)[extension] !== undefined

/** Whether a legacy server takes `tools/call` as a task. */
export const takesTools = (capabilities: JsonObject): boolean =>
  fieldsOf(fieldsOf(fieldsOf(capabilities.tasks).requests).tools).call !== undefined

/** Whether a legacy server lists a tool as one that runs only as a task. */
export const isRequiredBy = (tool: JsonObject): boolean => fieldsOf(tool.execution).taskSupport === "required"

/** Whether a method, of a request or a notification, belongs to either kind. */
export const owns = (method: string): boolean => /^(notifications\/)?tasks(\/|$)/.test(method)

export const hasEnded = ({ status }: JsonObject): boolean =>
  status === "completed" || status === "failed" || status === "cancelled"
