/** `call`: one request, in whichever revision the server speaks. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { type Client, type JsonObject, RpcError, TimedOut } from "mcp-negotiate"
import * as Arguments from "./Arguments.ts"
import * as Connect from "./Connect.ts"
import * as Params from "./Params.ts"
import { print, type Program, waitingFor } from "./Program.ts"
import * as Report from "./Report.ts"
import * as Terminal from "./Terminal.ts"

export const usage = `<method> ${Connect.usage}`

export const flags = {
  ...Params.flags,
  fail: { help: "Exit 1 if the result has isError" },
  ...Connect.flags
}

export const wordsBeforeTarget = 1

const methodOf = ({ words: [word = ""], target, command, options }: Arguments.Arguments): string => {
  const method = word.trim()
  const hasTarget = target.length > 0 || command !== undefined || options.has("config") || options.has("server")
  if (method === "" || method.includes("://") || !hasTarget) {
    throw new Arguments.UsageError("Name a method and then a server: call tools/list http://localhost:3000/mcp")
  }
  return method
}

export const run = (args: Arguments.Arguments): Program => {
  const method = methodOf(args)
  const readParams = Params.parse(args)
  const settings = Connect.parse(args)
  const { timeout = Infinity } = settings.options
  const call = Effect.fnUntraced(function* (client: Client.Client, params: JsonObject | undefined) {
    const began = yield* Clock.monotonicTimeNanos
    const timeLeft = Effect.map(Clock.monotonicTimeNanos, (now) => timeout - Number(now - began) / 1e6)
    const before = yield* Connect.agreeing(settings, client.verdict)
    // In the other modes a probe follows the silence, and tells whether to go on waiting.
    const mayBeIgnored = before.assumed && before.version === settings.options.mode && "command" in settings.target
    const hint = mayBeIgnored ? " (a legacy server may never answer a pinned request; try --mode auto)" : ""
    const result = yield* waitingFor(`the answer to ${method}${hint}`, client.request(method, params)).pipe(
      Effect.catchTag("RpcError", ({ code, message, data, trace = before.trace }) => {
        const details = data === undefined ? "" : ` ${Terminal.json(data)}`
        // The client words some errors itself. The others are the server's bare message.
        const worded = message.includes(`error ${code} `) ? message : `${method} failed with error ${code}: ${message}`
        return new RpcError({ code, message: (worded + details).slice(0, 4000), trace })
      }),
      Effect.timeoutOrElse({
        duration: yield* timeLeft,
        orElse: () =>
          new TimedOut({
            message: `No answer to ${method} within the --timeout of ${timeout / 1000} s${hint}. It was cancelled, but may have run.`,
            trace: before.trace
          })
      })
    )
    // The call may have borne out a guess or overturned it. Its result is printed even if the server has since gone.
    const verdict = yield* Effect.orElseSucceed(
      Effect.timeout(Connect.agreeing(settings, client.verdict), yield* timeLeft),
      () => before
    )
    const json = args.options.has("json")
    yield* print(json ? Report.json(verdict, result) : `${Report.text(verdict)}\n\n${Terminal.json(result, 2)}`)
    return args.options.has("fail") && result.isError === true ? 1 : 0
  })
  const verbatim = { ...settings, options: { ...settings.options, verbatim: true } }
  return Effect.flatMap(readParams, (params) => Connect.withClient(verbatim, (client) => call(client, params)))
}
