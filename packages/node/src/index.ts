/** A client's stdio, to a server that it starts. */
export * as ChildProcessTransport from "./transports/ChildProcessTransport.ts"
/** A `VerdictStore` in a file that several processes may share. */
export * as FileVerdictStore from "./stores/FileVerdictStore.ts"
/** A server on `node:http`. */
export * as HttpListener from "./listeners/HttpListener.ts"
/** `HttpTransport` on `node:http` rather than `fetch`. */
export * as NodeHttpTransport from "./transports/NodeHttpTransport.ts"
/** `WebSocketTransport` on Node, where it can send headers. */
export * as NodeWebSocketTransport from "./transports/NodeWebSocketTransport.ts"
/** OAuth: logging in, and an HTTP transport that uses and refreshes the tokens. */
export * as OAuth from "./oauth/OAuth.ts"
/** A `SessionStore` that replicas share through Redis. */
export * as RedisSessionStore from "./stores/RedisSessionStore.ts"
/** A server on a TCP or Unix socket. */
export * as SocketListener from "./listeners/SocketListener.ts"
/** A client's TCP or Unix socket. */
export * as SocketTransport from "./transports/SocketTransport.ts"
/** A server's own stdin and stdout. */
export * as StdioTransport from "./transports/StdioTransport.ts"
/** A server on WebSockets. */
export * as WebSocketListener from "./listeners/WebSocketListener.ts"
