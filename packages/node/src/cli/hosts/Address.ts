/** An entry's URL. VS Code writes a socket as `unix:///run/a.sock#/mcp`, and a named pipe as `pipe:///pipe/a#/mcp`. */
import { unescape } from "node:querystring"
import { UsageError } from "../Arguments.ts"
import type { Remote } from "../Target.ts"

/** Throws `UsageError`. */
export const parse = (text: string, where: string): Pick<Remote, "url" | "socketPath"> => {
  if (!/^(https?|unix|pipe):\/\//i.test(text) || !URL.canParse(text)) {
    throw new UsageError(`${where} must be a URL that starts with http://, https://, unix:// or pipe://.`)
  }
  const url = new URL(text)
  if (url.protocol.startsWith("http")) return { url }
  if (url.host !== "" || url.pathname.length < 2) {
    throw new UsageError(`${where} must have three slashes and then a path, as in unix:///run/server.sock#/mcp.`)
  }
  const isPipe = url.protocol === "pipe:"
  if (isPipe && process.platform !== "win32") throw new UsageError(`${where} is a named pipe, which only Windows has.`)
  const [path, route] = [unescape(url.pathname), new URL(`http://localhost/${url.hash.replace(/^#\/?/, "")}`)]
  route.search ||= url.search
  return { url: route, socketPath: isPipe ? `\\\\.${path.replaceAll("/", "\\")}` : path }
}
