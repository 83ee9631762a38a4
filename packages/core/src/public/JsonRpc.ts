/** What users see of JSON-RPC: the shapes of messages, how to read and build them, and the error codes. */
export { Code, error, notification, parse, request, result } from "../protocol/JsonRpc.ts"
export type {
  ErrorObject,
  Frame,
  Id,
  Invalid,
  Message,
  Notification,
  Oversized,
  Parsed,
  Reason,
  Request,
  Response,
  Single
} from "../protocol/JsonRpc.ts"
