/** The credentials that a target was given, so that they can be struck from what its server says. */
import type { Target } from "./Target.ts"

/** Anything shorter is a setting, and hiding every `true` or `3000` would garble a message. */
const shortestSecret = 8

const secretName = /key|token|secret|passw|auth|header/i

/** Most arguments are paths, which a failure must be able to name. A credential follows its name, or is in a URL. */
export const secretsAmong = (args: ReadonlyArray<string>): ReadonlyArray<string | undefined> =>
  args.flatMap((arg, index) => {
    const [, name = "", value] = /^([\w-]+)=(.*)/s.exec(arg) ?? []
    const flag = /^-[\w-]+$/.exec(args[index - 1] ?? "")?.[0] ?? ""
    const password = /:\/\/[^/:@]*:([^/@]+)@/.exec(arg)?.[1]
    return [secretName.test(name) ? value : undefined, secretName.test(flag) ? arg : undefined, password]
  })

/** Gives the function that hides them in a text. */
export const hider = (target: Target): ((text: string) => string) => {
  const given =
    "url" in target
      ? [...Object.values(target.headers), ...target.url.searchParams.values()]
      : [...Object.values(target.env ?? {}), ...secretsAmong(target.args)]
  const secrets = given
    .flatMap((value = "") => [value, ...value.split(" ")])
    .filter(({ length }) => length >= shortestSecret)
  return (text) => secrets.reduce((left, secret) => left.replaceAll(secret, "[hidden]"), text)
}
