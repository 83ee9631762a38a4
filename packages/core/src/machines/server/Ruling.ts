import { firstMatch, type Rule } from "../Rule.ts"

/** What to do, and which rule said so. It carries no evidence in words, because every message pays for one. */
export interface Ruling<Command> {
  /** What to do. */
  readonly command: Command
  /** The id of the rule that decided. */
  readonly rule: string
}

export const ruleOn = <Input, Command>(rules: ReadonlyArray<Rule<Input, Command>>, input: Input): Ruling<Command> => {
  const rule = firstMatch(rules, input)
  return { command: rule.decide(input), rule: rule.id }
}
