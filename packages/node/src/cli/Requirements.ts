/** `check --require`: the eras and revisions that a server must speak. */
import { Revision } from "mcp-negotiate"
import * as Arguments from "./Arguments.ts"

export const flags = {
  require: {
    value: "REVISION",
    repeatable: true,
    help: "Exit 1 unless it speaks modern, legacy or this YYYY-MM-DD; may be repeated"
  }
} satisfies Arguments.Flags

/** Throws `UsageError`. */
export const parse = ({ options }: Arguments.Arguments): ReadonlyArray<string> => {
  const words = (options.get("require") ?? []).flatMap((value) =>
    value
      .trim()
      .toLowerCase()
      .split(/\s*,\s*/)
  )
  const wrong = words.find((word) => word !== "modern" && word !== "legacy" && Revision.find(word) === undefined)
  if (wrong === undefined) return [...new Set(words)]
  const known = Revision.versions(Revision.known).join(", ")
  throw new Arguments.UsageError(
    `--require must be modern, legacy or a revision as YYYY-MM-DD, not ${Arguments.show(wrong)}. Known: ${known}.`
  )
}

/** Those of the requirements that no spoken revision meets. */
export const missing = (required: ReadonlyArray<string>, spoken: ReadonlyArray<string>): ReadonlyArray<string> =>
  required.filter((wanted) => !spoken.some((version) => version === wanted || Revision.find(version)?.era === wanted))
