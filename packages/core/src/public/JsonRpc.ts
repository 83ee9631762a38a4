/** What users see of JSON-RPC: the shapes of messages, and the error codes. */
export { Code } from "../protocol/JsonRpc.ts"
export type {
  ErrorObject,
  Frame,
  Id,
  Message,
  Notification,
  Oversized,
  Request,
  Response
} from "../protocol/JsonRpc.ts"
