import * as Context from "effect/Context"

/** Where a simulated server's endpoint is. */
export const endpoint = "http://localhost/mcp"

/**
 * Where one exchange goes, for a client that picks its own URLs and follows its own redirects. An `HttpRequest` has no
 * URL, so it travels in the context, through the recording, to the link.
 */
export const Address: Context.Reference<URL | undefined> = Context.Reference<URL | undefined>(
  "mcp-negotiate/testkit/Address",
  { defaultValue: () => undefined }
)
