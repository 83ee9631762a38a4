/** What a bridge tells its operator. It holds no payload, credential or session id, but names and reasons are a peer's text. */

/**
 * What came of a request: a result, a result with `isError`, the server's error, no answer that the bridge could pass
 * on, a refusal before the server was asked, or a client that cancelled it or left.
 */
export type Outcome = "ok" | "tool_error" | "error" | "failed" | "refused" | "cancelled"

/** A client's request has ended. What could not be told of it is null. */
export interface RequestActivity {
  /** Tells it from the other kinds. */
  readonly event: "request"
  /** The name that the client gives itself. */
  readonly client: string | null
  /** The version at which it was served, or else the one that it asked for. */
  readonly version: string | null
  /** The version between the bridge and the server. */
  readonly serverVersion: string | null
  /** The request's method. */
  readonly method: string | null
  /** How long it took. */
  readonly ms: number
  /** What came of it. */
  readonly outcome: Outcome
  /** The code of its JSON-RPC error. */
  readonly code?: number | undefined
  /** The HTTP status that goes with a refusal. */
  readonly status?: number | undefined
}

/** A legacy client's session has begun or ended. */
export interface SessionActivity extends Pick<RequestActivity, "client" | "serverVersion"> {
  /** Tells it from the other kinds. */
  readonly event: "session"
  /** The version that was agreed with the client. */
  readonly version: string
  /** Each session that is opened is closed once. */
  readonly outcome: "opened" | "closed"
}

/** A negotiation between the bridge and the server has ended. */
export interface NegotiationActivity extends Pick<RequestActivity, "serverVersion" | "ms"> {
  /** Tells it from the other kinds. */
  readonly event: "negotiation"
  /** `ok`, or the tag of the error. */
  readonly outcome: string
  /** The id of the rule that ended it. */
  readonly rule: string
}

/** The server is being started, or connected to, in the place of a process or a stream that was lost. */
export interface RestartActivity {
  /** Tells it from the other kinds. */
  readonly event: "restart"
  /** How the last one was lost. */
  readonly reason: string
}

/** One thing that has happened at a bridge. */
export type Activity = RequestActivity | SessionActivity | NegotiationActivity | RestartActivity

export type Observer = (activity: Activity) => void
