/** The client and the server for programs that use promises. Both run the same programs as the Effect API. */
export {
  type Answers,
  type CallOptions,
  type Client,
  type ClientOptions,
  connect,
  type ListOptions,
  type Notifications,
  type RequestOptions,
  type TypedClient
} from "./PromiseClient.ts"
export type { Context, Handler } from "./PromiseHandler.ts"
export { type HttpOptions, type Server, server, type ServerOptions } from "./PromiseServer.ts"
export { answers, handlers, type TypedAnswers, type TypedContext, type TypedHandlers } from "./Typed.ts"
