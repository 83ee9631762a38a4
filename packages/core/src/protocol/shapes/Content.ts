/** What tools, prompts and models put in their messages, and the resources that those may name. */
import type { JsonObject } from "../JsonRpc.ts"

/** Members that the protocol leaves to extensions. */
export type WithMeta = {
  /** Values for extensions, under keys such as `com.example/region`. */
  readonly _meta?: JsonObject | undefined
}

export type Named = {
  /** What programs call it. */
  readonly name: string
  /** What to show a person instead of the name. */
  readonly title?: string | undefined
}

export type Described = Named & {
  /** What it is for. A model may read this. */
  readonly description?: string | undefined
  readonly icons?: ReadonlyArray<Icon> | undefined
}

type Annotated = WithMeta & { readonly annotations?: Annotations | undefined }

/** Who speaks in a conversation. */
export type Role = "user" | "assistant"

/** A picture for a user interface. */
export type Icon = {
  /** An HTTP URL or a `data:` URI. */
  readonly src: string
  readonly mimeType?: string | undefined
  /** Such as "48x48", or "any" for one that scales. */
  readonly sizes?: ReadonlyArray<string> | undefined
  /** The background that it suits. */
  readonly theme?: "light" | "dark" | undefined
}

/** Hints on how a client should use some content. */
export type Annotations = {
  readonly audience?: ReadonlyArray<Role> | undefined
  /** From 0, which may be left out, to 1, which must not be. */
  readonly priority?: number | undefined
  /** A time in ISO 8601. */
  readonly lastModified?: string | undefined
}

/** Something that a server can be asked to read. */
export type Resource = Described &
  Annotated & {
    readonly uri: string
    readonly mimeType?: string | undefined
    /** In bytes, before any encoding. */
    readonly size?: number | undefined
  }

type Contents = WithMeta & { readonly uri: string; readonly mimeType?: string | undefined }

/** What a resource of text holds. */
export type TextResourceContents = Contents & { readonly text: string }

/** What a binary resource holds, in base64. */
export type BlobResourceContents = Contents & { readonly blob: string }

/** Plain text. */
export type TextContent = Annotated & { readonly type: "text"; readonly text: string }

/** A picture, in base64. */
export type ImageContent = Annotated & { readonly type: "image"; readonly data: string; readonly mimeType: string }

/** A sound, in base64. */
export type AudioContent = Annotated & { readonly type: "audio"; readonly data: string; readonly mimeType: string }

/** A resource that the client may go on to read. */
export type ResourceLink = Resource & { readonly type: "resource_link" }

/** A resource together with what it holds. */
export type EmbeddedResource = Annotated & {
  readonly type: "resource"
  readonly resource: TextResourceContents | BlobResourceContents
}

/** One piece of a tool's result or of a prompt. Its `type` tells which. */
export type ContentBlock = TextContent | ImageContent | AudioContent | ResourceLink | EmbeddedResource
