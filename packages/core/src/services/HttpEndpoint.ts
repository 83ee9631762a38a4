/** A server's side of HTTP, free of any HTTP library. An adapter reads the request and writes what it is told. */
import type * as Effect from "effect/Effect"
import type { Unauthorized } from "../protocol/Errors.ts"
import type { Headers } from "../protocol/Headers.ts"
import type { Frame, JsonObject } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"

/** Whom `authorize` lets in. It must be a plain object, and not an instance of a class. */
export interface Caller {
  /** Not empty. Sessions and `requestState` are bound to it, so no two callers may share one. */
  readonly name: string
  /** Whatever else is known of the caller. The handlers of this one request get it as `context.claims`. */
  readonly claims?: object | undefined
  /** An object with a `status` is a refusal, whatever else it has. */
  readonly status?: undefined
}

/** OAuth protected resource metadata, under the names of RFC 9728. It is public. Any other member is served as it is. */
export interface ResourceMetadata {
  /** The issuer URLs of the authorization servers whose tokens are accepted. */
  readonly authorization_servers: ReadonlyArray<string>
  /** The endpoint's public URL, which tokens are issued for. Default: made from the request's `Host` and path. */
  readonly resource?: string | undefined
  /** The scopes that a client should ask for at first. */
  readonly scopes_supported?: ReadonlyArray<string> | undefined
}

/** How a server behaves on HTTP. */
export interface HttpOptions {
  /** The endpoint's path, or "any" behind a router that has chosen the requests already. Default "/mcp". */
  readonly path?: string | undefined
  /** Host names that requests may name, with any port. Default: loopback only, against DNS rebinding. */
  readonly allowedHosts?: ReadonlyArray<string> | "any" | undefined
  /** Origins whose pages may call across origins. They get CORS headers; other foreign origins get 403. */
  readonly cors?: ReadonlyArray<string> | "any" | undefined
  /** Serve legacy clients without sessions. They then get no change notifications and cannot be asked for input. */
  readonly stateless?: boolean | undefined
  /** Also host the deprecated HTTP+SSE transport, on the same path. */
  readonly sse?: boolean | undefined
  /** Gives the caller of each request, or fails with a refusal. Anything else, such as `undefined`, is answered with 401. */
  readonly authorize?:
    | ((
        headers: Headers
      ) => Effect.Effect<Caller | null | undefined, Pick<Unauthorized, "status" | "message" | "challenge">>)
    | undefined
  /** Is served to anyone at the well-known URLs where OAuth clients look for it, and is named in challenges. */
  readonly resourceMetadata?: ResourceMetadata | (ResourceMetadata & JsonObject) | undefined
  /**
   * Names the caller, or refuses with a status and a challenge. Sessions and `requestState` are bound to the name.
   * @deprecated Use `authorize`. Here `undefined` admits the caller, so a failed lookup lets a wrong token in.
   */
  readonly authenticate?:
    | ((headers: Headers) => Effect.Effect<string | undefined, Pick<Unauthorized, "status" | "message" | "challenge">>)
    | undefined
}

/** An HTTP request with its body read. `headers` includes `host`. */
export interface IncomingRequest {
  /** The HTTP method, in upper case. */
  readonly method: string
  /** The path and the query. */
  readonly url: string
  /** The request's headers. */
  readonly headers: Headers
  /** Empty when there is none. Reading stops with `Oversized` at the endpoint's `messageBytes`. */
  readonly body: Frame
  /** The client's network address. A caller with no name has its share of `memoryBytes` by this. */
  readonly address?: string | undefined
}

/** Where the response goes. At most one of the two methods is called, once. */
export interface Responder {
  /** Sends a whole response. */
  readonly reply: (status: number, headers: Readonly<Record<string, string>>, body: string) => void
  /** Sends the head now, and returns the body's writer, which waits while the client is not reading. */
  readonly stream: (status: number, headers: Readonly<Record<string, string>>) => (chunk: string) => Effect.Effect<void>
  /** Ends the response, and waits until it has left the process. Without it, a large one is not counted meanwhile. */
  readonly finish?: (() => Effect.Effect<void>) | undefined
}

/** A server, ready to be put behind an HTTP listener. */
export interface HttpEndpoint {
  /** The server's limits. The listener applies `messageBytes` while it reads. */
  readonly limits: Limits
  /** Answers one request. The response ends when the effect does. Interrupt it when the client disconnects. */
  readonly handle: (request: IncomingRequest, responder: Responder) => Effect.Effect<void>
}
