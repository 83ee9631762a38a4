/** The credentials that a target was given, so that they can be struck from what its server says. */
// It is no part of the library's API, and lies at this place both in a checkout and once installed.
import * as Concealment from "../../../core/dist/client/Concealment.js"
import * as Environment from "../Environment.ts"
import type { Target } from "./Target.ts"

export type Named = readonly [name: string, value: string | undefined]

const isSecretName = (name: string): boolean =>
  Concealment.secretName.test(name.replaceAll(/author(?!i[sz])/gi, "")) || /_(pat|pass|pwd)$/i.test(name)

/** A replay needs its versions and media types, whatever else has the same value. */
const isProtocol = (word: string): boolean => /^(\d{4}-\d\d-\d\d|application\/json|text\/event-stream)$/.test(word)

const isPlain = (word: string): boolean => /^([a-z]{1,15}|\d{1,15})$/.test(word)

/** A long run with letters and digits in it, or a UUID. Paths and the names of packages and models have neither. */
const looksRandom = (word: string): boolean =>
  /^[\w+=.~-]+$/.test(word) &&
  (/^[\da-f-]{36}$/i.test(word) || word.split(/[.-]/).some((run) => run.length >= 16 && /\d[a-z]|[a-z]\d/i.test(run)))

/** A server may repeat a value whole, or one word of it, or what follows `name=`. A JSON value is only its words. */
const partsOf = (value = ""): ReadonlyArray<string> =>
  [...(/^\s*[{[]/.test(value) ? [] : [value]), ...Concealment.wordsOf(value)]
    .flatMap((word) => [word, word.replace(/^[\w.-]+=/, "")])
    .filter((word) => word.length >= Concealment.shortest && !isProtocol(word))

/** What is sent to a server is there to let us in, unless it is plainly a setting. */
export const inSent = ([name, value]: Named): ReadonlyArray<string> =>
  partsOf(value).filter((word) => isSecretName(name) || !isPlain(word))

const inUrl = ({ password, pathname, searchParams }: URL): ReadonlyArray<string> => [
  ...partsOf(password),
  ...partsOf(new URLSearchParams(`=${password.replaceAll("+", "%2B")}`).get("") ?? ""),
  ...pathname.split("/").filter(looksRandom),
  ...[...searchParams].flatMap(inSent)
]

/** What a process is given is mostly settings, so a credential must show itself by its name or its shape. */
const inGiven = ([name, value]: Named): ReadonlyArray<string> =>
  partsOf(value).flatMap((word) => [
    ...(isSecretName(name) || looksRandom(word) ? [word] : []),
    ...(word.includes("://") && URL.canParse(word) ? inUrl(new URL(word)) : [])
  ])

const isSecretFlag = (name: string): boolean => isSecretName(name) || /header/i.test(name)

/** Most arguments are paths, which a failure must be able to name. A credential follows its name, or is in a URL. */
const secretsAmong = (args: ReadonlyArray<string>): ReadonlyArray<string | undefined> =>
  args.flatMap((arg, index) => {
    const [, name = "", value] = /^([\w-]+)=(.*)/s.exec(arg) ?? []
    const flag = /^-[\w-]+$/.exec(args[index - 1] ?? "")?.[0] ?? ""
    const password = /:\/\/[^/:@]*:([^/@]+)@/.exec(arg)?.[1]
    return [isSecretFlag(name) ? value : undefined, isSecretFlag(flag) ? arg : undefined, password]
  })

/** The credentials among what a target was given. */
export const inTarget = (target: Target): ReadonlyArray<string> =>
  "url" in target
    ? [...inUrl(target.url), ...Object.entries(target.headers).flatMap(inSent), ...partsOf(target.login?.clientSecret)]
    : [
        ...Object.entries(Environment.merge(process.env, target.env)).flatMap(inGiven),
        ...secretsAmong(target.args).flatMap((value) => partsOf(value)),
        ...target.args.flatMap((arg) => inGiven([/^([\w-]+): /.exec(arg)?.[1] ?? "", arg]))
      ]

/** Every value that a target's headers, query or entry hold, for a text that can do without its settings too. */
export const valuesOf = (target: Target): ReadonlyArray<string> =>
  ("url" in target
    ? [...Object.values(target.headers), ...target.url.searchParams.values()]
    : [...Object.values(target.env ?? {}), ...secretsAmong(target.args)]
  )
    .flatMap((value = "") => [value, ...value.split(" ")])
    .filter(({ length }) => length >= Concealment.shortest)

export interface Hider {
  /** Takes note of secrets. Of those that it knew before, it keeps the latest. */
  readonly know: (words: ReadonlyArray<string>) => void
  readonly hide: (text: string) => string
}

export const hider = (first: ReadonlyArray<string> = []): Hider => {
  const concealment = Concealment.make()
  // A secret that holds another must be struck first.
  const know: Hider["know"] = (words) => concealment.know([...new Set(words)].sort((a, b) => b.length - a.length))
  know(first)
  return { know, hide: concealment.text }
}
