/** What a server tells a client without being asked. */
import type { LogLevel } from "../Envelope.ts"
import type { WithMeta } from "./Content.ts"

/** How far a request has come. */
export type ProgressNotificationParams = WithMeta & {
  readonly progressToken: string | number
  /** It grows with each notification. */
  readonly progress: number
  readonly total?: number | undefined
  readonly message?: string | undefined
}

/** The params of `notifications/message`, which is a line of the server's log. */
export type LoggingMessageNotificationParams = WithMeta & {
  readonly level: LogLevel
  readonly logger?: string | undefined
  readonly data: unknown
}

/** The params of `notifications/resources/updated`. */
export type ResourceUpdatedNotificationParams = WithMeta & { readonly uri: string }
