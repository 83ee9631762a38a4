/** Takes the user to a URL. */
import { spawn } from "node:child_process"

/** None of them is a shell, to which the "&" in a URL would mean something. */
const openers: Partial<Record<NodeJS.Platform, readonly [string, ...Array<string>]>> = {
  darwin: ["open"],
  win32: ["rundll32", "url.dll,FileProtocolHandler"]
}

/** Stdout may belong to the protocol, and the browser may outlive us, so it gets none of our streams. */
export const open = ({ href }: URL): void => {
  console.error(`To log in, open this URL in a browser on this machine:\n${href}`)
  const chosen = process.env.BROWSER?.trim()
  const [program, ...args] = chosen ? [chosen] : (openers[process.platform] ?? ["xdg-open"])
  const report = (cause: unknown): void => {
    const { code = "unknown error" } = cause as NodeJS.ErrnoException
    console.error(`${JSON.stringify(program)} could not be started (${code}), so open the URL yourself.`)
  }
  try {
    spawn(program, [...args, href], { stdio: "ignore", detached: true })
      .on("error", report)
      .unref()
  } catch (cause) {
    // Node throws some failures, such as its refusal to start a batch file on Windows.
    report(cause)
  }
}
