/** The server behind `demo` and `demo-server`: two tools, written once for every revision on the public API. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type JsonObject, JsonRpc, RpcError, type Server } from "mcp-negotiate"
import { version } from "../Version.ts"

const text = (text: string): JsonObject => ({ content: [{ type: "text", text }] })

const tool = <Input>(description: string, schema: Schema.Codec<Input>, textOf: (input: Input) => string) => {
  const decode = Schema.decodeUnknownResult(schema)
  return {
    describe: () => ({ description, inputSchema: Schema.toJsonSchemaDocument(schema).schema }),
    call: (input: unknown): JsonObject => {
      const decoded = decode(input)
      // A result and not a protocol error, so that a model sees its mistake and can correct it.
      if (decoded._tag === "Failure") return { ...text(`Invalid arguments: ${decoded.failure.message}`), isError: true }
      return text(textOf(decoded.success))
    }
  }
}

const Days = Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: 14 }))

const tools = new Map<unknown, ReturnType<typeof tool>>([
  ["echo", tool("Returns the text that it is given.", Schema.Struct({ text: Schema.String }), ({ text }) => text)],
  [
    "get_forecast",
    tool(
      "A made-up forecast for a city. It is always sunny.",
      Schema.Struct({ city: Schema.NonEmptyString, days: Days }),
      ({ city, days }) => `${city}: sunny for ${days} ${days === 1 ? "day" : "days"}`
    )
  ]
])

export const options: Server.Options = {
  info: { name: "demo-server", version },
  handlers: {
    "tools/list": () => Effect.succeed({ tools: [...tools].map(([name, { describe }]) => ({ name, ...describe() })) }),
    "tools/call": (params) => {
      const found = tools.get(params.name)
      if (found !== undefined) return Effect.succeed(found.call(params.arguments ?? {}))
      const message = `Unknown tool. "name" must be one of ${[...tools.keys()].join(", ")}.`
      return Effect.fail(new RpcError({ code: JsonRpc.Code.InvalidParams, message }))
    }
  }
}
