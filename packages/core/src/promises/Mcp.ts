/** The client and the server for programs that use promises. Both run the same programs as the Effect API. */
export {
  type Answers,
  type Client,
  type ClientOptions,
  connect,
  type Notifications,
  type RequestOptions
} from "./PromiseClient.ts"
export type { Context, Handler } from "./PromiseHandler.ts"
export { type HttpOptions, type Server, server, type ServerOptions } from "./PromiseServer.ts"
