/** What a client and a server say about themselves. */
import type { JsonObject } from "../JsonRpc.ts"
import type { Described } from "./Content.ts"

/** A client or a server, by name and version. */
export type Implementation = Described & {
  /** The program's own version, not the protocol's. */
  readonly version: string
  readonly websiteUrl?: string | undefined
}

type Extensible = {
  /** The settings of each extension, by its name. */
  readonly extensions?: Readonly<Record<string, JsonObject>> | undefined
  readonly experimental?: Readonly<Record<string, JsonObject>> | undefined
}

type Changing = { readonly listChanged?: boolean | undefined }

/** The questions that a client can answer. */
export type ClientCapabilities = Extensible & {
  readonly elicitation?: { readonly form?: JsonObject | undefined; readonly url?: JsonObject | undefined } | undefined
  readonly sampling?: { readonly context?: JsonObject | undefined; readonly tools?: JsonObject | undefined } | undefined
  readonly roots?: JsonObject | undefined
}

/** What a server offers. */
export type ServerCapabilities = Extensible & {
  readonly tools?: Changing | undefined
  readonly prompts?: Changing | undefined
  readonly resources?: (Changing & { readonly subscribe?: boolean | undefined }) | undefined
  readonly completions?: JsonObject | undefined
  readonly logging?: JsonObject | undefined
}
