import * as Spec from "../Spec.ts"
import type { Transcript } from "./Format.ts"
import { type Step, stepsOf } from "./Step.ts"

const shown = (value: unknown): string | undefined => (typeof value === "string" ? value : JSON.stringify(value))

const aboutMessage = (message: Spec.Message): ReadonlyArray<unknown> => {
  const { method, params, result, error } = message
  const list = Spec.listOf(message)?.join(", ")
  if (method !== undefined) return [method, Spec.claimOf(message) ?? params?.protocolVersion]
  return [error ? `error ${shown(error.code)}` : "result", result?.protocolVersion, list && `[${list}]`]
}

const about = ({ event, from, message, method, status, headers, text, fault }: Step): ReadonlyArray<unknown> => {
  if (event === "open") return ["opens"]
  if (fault !== undefined) return [status, fault.message]
  if (event === "end" && status === undefined) return [from === "client" ? "closes" : "hangs up"]
  const header = headers?.[Spec.versionHeader]
  const differs = header !== undefined && from === "client" && header !== (message && Spec.claimOf(message))
  return [
    method ?? status,
    ...(message ? aboutMessage(message) : [text && JSON.stringify(text.slice(0, 40))]),
    differs ? `(header ${header})` : undefined,
    headers?.[Spec.sessionHeader]
  ]
}

const summary = (step: Step): string =>
  about(step)
    .map(shown)
    .filter(Boolean)
    .join(" ")
    .replaceAll(/[\p{Cc}\p{Cf}]/gu, " ")
    .slice(0, 160)

/** One line for each message: its time, its direction and its gist. */
export const table = (transcript: Transcript): string =>
  [
    "     ms  from    message",
    ...stepsOf(transcript).map((step) => `${`${Math.round(step.at)}`.padStart(7)}  ${step.from}  ${summary(step)}`)
  ].join("\n")

/** A Mermaid sequence diagram, with a note wherever time passes. */
export const mermaid = (transcript: Transcript): string => {
  const lines = stepsOf(transcript).flatMap((step, index, steps) => {
    const pause = Math.round(step.at - (steps[index - 1]?.at ?? 0))
    // Mermaid reads `;`, `#`, `%` and markup in a label, so a peer's text goes in as character codes.
    const label = summary(step).replaceAll(/[^\w ()[\],./-]/gu, (char) => `#${char.codePointAt(0)};`)
    const arrow = step.from === "client" ? `Client->>Server: ${label}` : `Server-->>Client: ${label}`
    return pause > 0 ? [`Note over Client,Server: ${pause} ms`, arrow] : [arrow]
  })
  return ["sequenceDiagram", ...lines].join("\n  ")
}
