/** What a server asks of a client, and the answers. */
import type { JsonObject } from "../JsonRpc.ts"
import type { AudioContent, ContentBlock, ImageContent, Role, TextContent, WithMeta } from "./Content.ts"
import type { Tool } from "./Requests.ts"

type Field<Type, Value> = {
  readonly type: Type
  readonly title?: string | undefined
  readonly description?: string | undefined
  readonly default?: Value | undefined
}

type Strings = ReadonlyArray<string>
type Titled = ReadonlyArray<{ readonly const: string; readonly title: string }>

type Several<Items> = Field<"array", Strings> & {
  readonly items: Items
  readonly minItems?: number | undefined
  readonly maxItems?: number | undefined
}

/** One field of a form: text, a number, a tick box, or a choice of one or several strings. */
export type PrimitiveSchemaDefinition =
  | (Field<"string", string> & {
      readonly minLength?: number | undefined
      readonly maxLength?: number | undefined
      readonly format?: "email" | "uri" | "date" | "date-time" | undefined
    })
  | (Field<"number" | "integer", number> & {
      readonly minimum?: number | undefined
      readonly maximum?: number | undefined
    })
  | Field<"boolean", boolean>
  | (Field<"string", string> & { readonly enum: Strings })
  | (Field<"string", string> & { readonly enum: Strings; readonly enumNames?: Strings | undefined })
  | (Field<"string", string> & { readonly oneOf: Titled })
  | Several<{ readonly type: "string"; readonly enum: Strings }>
  | Several<{ readonly anyOf: Titled }>

/** Asks the user to fill in a form. */
export type ElicitRequestFormParams = {
  readonly mode?: "form" | undefined
  readonly message: string
  readonly requestedSchema: {
    readonly $schema?: string | undefined
    readonly type: "object"
    readonly properties: Readonly<Record<string, PrimitiveSchemaDefinition>>
    readonly required?: Strings | undefined
  }
}

/** Asks the user to open a page, for what must not pass through the client, such as a password. */
export type ElicitRequestURLParams = { readonly mode: "url"; readonly message: string; readonly url: string }

/** The params of `elicitation/create`. Its `mode` tells which. */
export type ElicitRequestParams = ElicitRequestFormParams | ElicitRequestURLParams

/** What the user did when asked. */
export type ElicitResult = {
  readonly action: "accept" | "decline" | "cancel"
  /** The fields of a form that was accepted. */
  readonly content?: Readonly<Record<string, string | number | boolean | Strings>> | undefined
}

/** A model's wish to call a tool. */
export type ToolUseContent = WithMeta & {
  readonly type: "tool_use"
  readonly id: string
  readonly name: string
  readonly input: JsonObject
}

/** What came of that wish. */
export type ToolResultContent = WithMeta & {
  readonly type: "tool_result"
  readonly toolUseId: string
  readonly content: ReadonlyArray<ContentBlock>
  readonly structuredContent?: unknown
  readonly isError?: boolean | undefined
}

/** One piece of a message to or from a model. */
export type SamplingMessageContentBlock = TextContent | ImageContent | AudioContent | ToolUseContent | ToolResultContent

/** One turn of a conversation with a model. */
export type SamplingMessage = WithMeta & {
  readonly role: Role
  readonly content: SamplingMessageContentBlock | ReadonlyArray<SamplingMessageContentBlock>
}

/** What a server would like in a model. Each priority is from 0 to 1, and the client decides. */
export type ModelPreferences = {
  /** Parts of models' names, the most wanted first. */
  readonly hints?: ReadonlyArray<{ readonly name?: string | undefined }> | undefined
  readonly costPriority?: number | undefined
  readonly speedPriority?: number | undefined
  readonly intelligencePriority?: number | undefined
}

/** The params of `sampling/createMessage`. */
export type CreateMessageRequestParams = {
  readonly messages: ReadonlyArray<SamplingMessage>
  readonly maxTokens: number
  readonly systemPrompt?: string | undefined
  readonly modelPreferences?: ModelPreferences | undefined
  readonly includeContext?: "none" | "thisServer" | "allServers" | undefined
  readonly temperature?: number | undefined
  readonly stopSequences?: Strings | undefined
  /** For the model's provider. */
  readonly metadata?: JsonObject | undefined
  readonly tools?: ReadonlyArray<Tool> | undefined
  readonly toolChoice?: { readonly mode?: "auto" | "required" | "none" | undefined } | undefined
}

/** A model's reply. */
export type CreateMessageResult = SamplingMessage & {
  readonly model: string
  /** Usually "endTurn", "stopSequence", "maxTokens" or "toolUse". */
  readonly stopReason?: string | undefined
}

/** A folder or a file that a server may work in, by its `file:` URI. */
export type Root = WithMeta & { readonly uri: string; readonly name?: string | undefined }

/** The answer to `roots/list`. */
export type ListRootsResult = { readonly roots: ReadonlyArray<Root> }

/** The params and the answer of each standard question that a server can ask its client. */
export type Questions = {
  readonly "elicitation/create": { params: ElicitRequestParams; result: ElicitResult }
  readonly "sampling/createMessage": { params: CreateMessageRequestParams; result: CreateMessageResult }
  readonly "roots/list": { params: WithMeta; result: ListRootsResult }
}

/** A standard question, as `context.ask` takes it. */
export type InputRequest =
  | { readonly method: "elicitation/create"; readonly params: ElicitRequestParams }
  | { readonly method: "sampling/createMessage"; readonly params: CreateMessageRequestParams }
  | { readonly method: "roots/list"; readonly params?: WithMeta | undefined }
