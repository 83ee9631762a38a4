/** A client's stdio, to a server that it starts. */
export * as ChildProcessTransport from "./ChildProcessTransport.ts"
/** A `VerdictStore` in a file that several processes may share. */
export * as FileVerdictStore from "./FileVerdictStore.ts"
/** A server on `node:http`. */
export * as HttpListener from "./HttpListener.ts"
/** `HttpTransport` on `node:http` rather than `fetch`. */
export * as NodeHttpTransport from "./NodeHttpTransport.ts"
/** `WebSocketTransport` on Node, where it can send headers. */
export * as NodeWebSocketTransport from "./NodeWebSocketTransport.ts"
/** A `SessionStore` that replicas share through Redis. */
export * as RedisSessionStore from "./RedisSessionStore.ts"
/** A server on a TCP or Unix socket. */
export * as SocketListener from "./SocketListener.ts"
/** A client's TCP or Unix socket. */
export * as SocketTransport from "./SocketTransport.ts"
/** A server's own stdin and stdout. */
export * as StdioTransport from "./StdioTransport.ts"
/** A server on WebSockets. */
export * as WebSocketListener from "./WebSocketListener.ts"
