/** JSON texts as peers write them, with all that a round trip through `JSON.parse` would change. */
import * as Arbitrary from "effect/Arbitrary"
import * as Schema from "effect/Schema"

type Text = Arbitrary.Arbitrary<string>

const among = (...texts: Array<string>): Text => Arbitrary.schema(Schema.Literals(texts))
const either = (...choices: Array<Text>): Text =>
  Arbitrary.flatMap(Arbitrary.schema(Schema.Literals([...choices.keys()])), (at) => choices[at])
const joined = (...parts: Array<Text>): Text => Arbitrary.map(Arbitrary.all(parts), (texts) => texts.join(""))
const some = (item: Text, maxLength: number, separator = ""): Text =>
  Arbitrary.map(Arbitrary.array(item, { maxLength }), (texts) => texts.join(separator))

const digits = (most: number) => some(among(..."0123456789".split("")), most)

export const number = either(
  among("9007199254740993", "1.0", "1e400", "-0", "0.10", "1E+2", "-1e-400", "18446744073709551615"),
  joined(
    among("", "-"),
    either(among("0"), joined(among("1", "9", "9007199254740"), digits(12))),
    either(among(""), joined(among(".0", ".5"), digits(20))),
    among("", "", "e0", "E-7", "e+309")
  )
)

const escapes = ["\\ud800", "\\udc00", "\\ud83d\\ude00", "\\u0000", "\\u00e9", "\\n", '\\"', "\\\\", "\\/"]
const string = joined(
  among('"'),
  some(among(...escapes, "é", "😀", "\u2028", " ", "1.0", "}", "]", ",", ":"), 6),
  among('"')
)
const key = either(among('"2"', '"1"', '"a"', '"__proto__"', '"toJSON"', '"_meta"', '"arguments"'), string)
const space = among("", "", "", " ", "\t")

const valueOf = (depth: number): Text => {
  const scalar = either(number, number, string, among("null", "true", "false"))
  if (depth === 0) return scalar
  const inner = joined(space, valueOf(depth - 1), space)
  const list = joined(among("["), some(inner, 3, ","), among("]"))
  return either(scalar, list, joined(among("{"), some(joined(space, key, among(":", " :"), inner), 3, ","), among("}")))
}

export const value = valueOf(3)
