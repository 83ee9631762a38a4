/** The ways in which hosts fill in a string. Each reads it once, so what is filled in is never read again. */
import { homedir } from "node:os"
import { basename, dirname, resolve, sep } from "node:path"
import { lookUp, merge, type Variables } from "../../Environment.ts"
import { atHome, UsageError } from "../Arguments.ts"
import { placeholder, required, valueOf } from "../Variables.ts"
import * as Files from "./Files.ts"

export interface Context {
  /** The field, for a message. */
  readonly where: string
  readonly file: string
  readonly project: string
  readonly env: Variables
}

/** Throws `UsageError`. */
export type Fill = (text: string, context: Context) => string

export const none: Fill = (text) => text

const betweenBraces = (inside: string, { where, project, env }: Context): string => {
  const places = new Map([
    ["workspaceFolder", project],
    ["workspaceRoot", project],
    ["workspaceFolderBasename", basename(project)],
    ["userHome", homedir()],
    ["pathSeparator", sep],
    ["/", sep]
  ])
  const value = places.get(inside) ?? valueOf(inside, where, merge({ CLAUDE_PROJECT_DIR: project }, env))
  if (value !== undefined) return value
  const shown = /^\w+:[\w.-]{1,64}$/.test(inside) ? `\${${inside}}` : "a ${…} placeholder"
  throw new UsageError(`${where} uses ${shown}, which only the host can fill in. Use \${env:NAME} in its place.`)
}

/** `${…}`, as Claude Code, Cursor and VS Code have it. */
export const braced: Fill = (text, context) =>
  text.replaceAll(placeholder, (_, inside: string) => betweenBraces(inside, context))

/** `${…}` and `$NAME`. A bare name that is not set may be part of a password or a script, unless it stands alone. */
export const bracedOrBare: Fill = (text, context) =>
  text.replaceAll(new RegExp(`${placeholder.source}|\\$(\\w+)`, "g"), (whole, inside: string, name?: string) => {
    if (name === undefined) return betweenBraces(inside, context)
    const isMeant = lookUp(name, context.env) !== undefined || /^(\w+ )?\$[A-Z_][A-Z\d_]*$/.test(text)
    return isMeant ? required(name, context.where, context.env) : whole
  })

/** `{env:NAME}` and `{file:path}`. */
export const tagged: Fill = (text, { where, file, env }) =>
  text.replaceAll(/\{(env|file):([^}]+)\}/g, (_, tag: string, name: string) =>
    tag === "env" ? required(name, where, env) : Files.text(resolve(dirname(file), atHome(name))).trim()
  )
