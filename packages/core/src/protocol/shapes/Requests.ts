/** What a client asks of a server, and the results. */
import type { JsonObject } from "../JsonRpc.ts"
import type {
  Annotations,
  BlobResourceContents,
  ContentBlock,
  Described,
  Named,
  Resource,
  Role,
  TextResourceContents,
  WithMeta
} from "./Content.ts"

type Result = WithMeta & {
  /** The library writes "complete" for you. A legacy server sends none. */
  readonly resultType?: string | undefined
}

type Cacheable = Result & {
  /** How long a client may keep the result. The library writes 0 if you do not say. A legacy server sends none. */
  readonly ttlMs?: number | undefined
  /** Whether callers may share a kept result. The library writes "private" if you do not say. */
  readonly cacheScope?: "public" | "private" | undefined
}

type Page = Cacheable & {
  /** Present if there is another page. Even an empty string is a cursor. */
  readonly nextCursor?: string | undefined
}

/** The params of any list request. */
export type PaginatedRequestParams = WithMeta & {
  /** The `nextCursor` of the page before. */
  readonly cursor?: string | undefined
}

/** What a server claims about a tool's behaviour. Trust it no more than you trust the server. */
export type ToolAnnotations = {
  readonly title?: string | undefined
  readonly readOnlyHint?: boolean | undefined
  readonly destructiveHint?: boolean | undefined
  readonly idempotentHint?: boolean | undefined
  readonly openWorldHint?: boolean | undefined
}

type JsonSchema = JsonObject & { readonly $schema?: string | undefined }

/** A function that a model can call. */
export type Tool = Described &
  WithMeta & {
    /** The JSON Schema of its arguments. */
    readonly inputSchema: JsonSchema & { readonly type: "object" }
    /** The JSON Schema of its `structuredContent`. */
    readonly outputSchema?: JsonSchema | undefined
    readonly annotations?: ToolAnnotations | undefined
  }

/** One page of `tools/list`. */
export type ListToolsResult = Page & { readonly tools: ReadonlyArray<Tool> }

/** The params of `tools/call`. Nothing checks the arguments against the tool's `inputSchema`. */
export type CallToolRequestParams = WithMeta & { readonly name: string; readonly arguments?: JsonObject | undefined }

/** What a tool gave. */
export type CallToolResult = Result & {
  readonly content: ReadonlyArray<ContentBlock>
  /** Any JSON value, for programs to read. */
  readonly structuredContent?: unknown
  /** True if the tool ran and failed. `content` then tells the model why. */
  readonly isError?: boolean | undefined
}

/** A blank in a prompt, which the user fills in. */
export type PromptArgument = Named & {
  readonly description?: string | undefined
  readonly required?: boolean | undefined
}

/** A template of messages that a user can choose. */
export type Prompt = Described & WithMeta & { readonly arguments?: ReadonlyArray<PromptArgument> | undefined }

/** One page of `prompts/list`. */
export type ListPromptsResult = Page & { readonly prompts: ReadonlyArray<Prompt> }

type Filled = { readonly arguments?: Readonly<Record<string, string>> | undefined }

/** The params of `prompts/get`. */
export type GetPromptRequestParams = WithMeta & Filled & { readonly name: string }

/** One turn of a prompt. */
export type PromptMessage = { readonly role: Role; readonly content: ContentBlock }

/** A prompt with its arguments filled in. */
export type GetPromptResult = Result & {
  readonly description?: string | undefined
  readonly messages: ReadonlyArray<PromptMessage>
}

/** One page of `resources/list`. */
export type ListResourcesResult = Page & { readonly resources: ReadonlyArray<Resource> }

/** A family of resources. */
export type ResourceTemplate = Described &
  WithMeta & {
    /** Their URIs, as an RFC 6570 template. */
    readonly uriTemplate: string
    readonly mimeType?: string | undefined
    readonly annotations?: Annotations | undefined
  }

/** One page of `resources/templates/list`. */
export type ListResourceTemplatesResult = Page & { readonly resourceTemplates: ReadonlyArray<ResourceTemplate> }

/** The params of `resources/read`. */
export type ReadResourceRequestParams = WithMeta & { readonly uri: string }

/** What a resource holds. A folder, for one, may give several entries. */
export type ReadResourceResult = Cacheable & {
  readonly contents: ReadonlyArray<TextResourceContents | BlobResourceContents>
}

/** The params of `completion/complete`. */
export type CompleteRequestParams = WithMeta & {
  /** The prompt or the resource template whose argument is being typed. */
  readonly ref: (Named & { readonly type: "ref/prompt" }) | { readonly type: "ref/resource"; readonly uri: string }
  /** The argument, and what has been typed so far. */
  readonly argument: { readonly name: string; readonly value: string }
  /** The arguments that are already filled in. */
  readonly context?: Filled | undefined
}

/** Suggestions for an argument. */
export type CompleteResult = Result & {
  readonly completion: {
    /** At most 100. */
    readonly values: ReadonlyArray<string>
    readonly total?: number | undefined
    readonly hasMore?: boolean | undefined
  }
}

/** The params and the result of each standard request that a server's handlers answer. */
export type Requests = {
  readonly "tools/list": { params: PaginatedRequestParams; result: ListToolsResult }
  readonly "tools/call": { params: CallToolRequestParams; result: CallToolResult }
  readonly "prompts/list": { params: PaginatedRequestParams; result: ListPromptsResult }
  readonly "prompts/get": { params: GetPromptRequestParams; result: GetPromptResult }
  readonly "resources/list": { params: PaginatedRequestParams; result: ListResourcesResult }
  readonly "resources/templates/list": { params: PaginatedRequestParams; result: ListResourceTemplatesResult }
  readonly "resources/read": { params: ReadResourceRequestParams; result: ReadResourceResult }
  readonly "completion/complete": { params: CompleteRequestParams; result: CompleteResult }
}

/** The item of each list that `client.list` reads. */
export type Lists = {
  readonly tools: Tool
  readonly prompts: Prompt
  readonly resources: Resource
  readonly "resources/templates": ResourceTemplate
}
