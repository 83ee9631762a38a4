export type { Decision, Trace } from "./protocol/Decision.ts"
export type { Implementation, LogLevel } from "./protocol/Envelope.ts"
export * from "./protocol/Errors.ts"
export type { Headers } from "./protocol/Headers.ts"
export type { JsonObject } from "./protocol/JsonRpc.ts"
/** The shapes of JSON-RPC messages, and the error codes. */
export * as JsonRpc from "./public/JsonRpc.ts"
export { defaultLimits, type Limits } from "./protocol/Limits.ts"
/** The types of the newest revision's tools, prompts, resources, params and results. */
export * as Protocol from "./public/Protocol.ts"
/** The table of protocol revisions. */
export * as Revision from "./public/Revision.ts"
/** JSON that is written as it was read, for a client with the `verbatim` option. */
export * as Verbatim from "./public/Verbatim.ts"
export type { SessionRecord } from "./protocol/SessionRecord.ts"

/** A server that speaks every revision on behalf of another. */
export * as Bridge from "./bridge/Bridge.ts"
/** Finds the revisions that a server speaks, and the versioning rules that it breaks. */
export * as Check from "./check/Check.ts"
/** A client for servers of either era. */
export * as Client from "./client/Client.ts"
/** Credentials that can be replaced when a server refuses them. */
export * as Credentials from "./public/Credentials.ts"
/** Several servers or bridges on one HTTP endpoint, with a health check and metrics. */
export * as Fleet from "./server/Fleet.ts"
export type { HeadersFunction } from "./transports/Keeper.ts"
export type * from "./services/HttpEndpoint.ts"
/** Log lines that may hold a peer's text, for a transport, a store or a logger of your own. */
export * as Log from "./public/Log.ts"
/** Spans and durations for an application that uses `@opentelemetry/api`. */
export * as OpenTelemetry from "./runtime/OpenTelemetry.ts"
/** A server for clients of either era. */
export * as Server from "./server/Server.ts"
/** Where a server keeps its legacy sessions. */
export * as SessionStore from "./services/SessionStore.ts"
export * from "./services/Transport.ts"
/** Where clients remember which revision a server speaks. */
export * as VerdictStore from "./services/VerdictStore.ts"

/** A server as a Web `fetch` handler. */
export * as FetchHandler from "./transports/FetchHandler.ts"
/** Puts a server behind an HTTP library of your own. */
export * as HttpAdapter from "./transports/HttpAdapter.ts"
/** A client's Streamable HTTP, which falls back to HTTP+SSE. */
export * as HttpTransport from "./transports/HttpTransport.ts"
/** A connection over any stream of bytes, with one message on each line. */
export * as Lines from "./transports/Lines.ts"
/** Either end of a `MessagePort`. */
export * as MessagePortTransport from "./transports/MessagePortTransport.ts"
/** Either end of a WebSocket. */
export * as WebSocketTransport from "./transports/WebSocketTransport.ts"
/** Wrappers that add headers to a transport, or observe it. */
export * as Wrap from "./transports/Wrap.ts"

/** The client and the server, with promises in place of effects. */
export * as Mcp from "./promises/Mcp.ts"
/** Both eras for a client or a server of the official TypeScript SDK, and its transports as ours. */
export * as Sdk from "./promises/Sdk.ts"
// esbuild keeps the whole of a re-exported namespace, so `Mcp.connect` would bring the server into its bundles.
export { connect } from "./promises/PromiseClient.ts"
