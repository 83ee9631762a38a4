/** What `check` and `check-client` print for a person. */
import { type Check, Revision } from "mcp-negotiate"
import * as Terminal from "./Terminal.ts"

/** With `--require`, it also says which requirements the server does not meet. */
export type Report = Check.Report & { readonly missing?: ReadonlyArray<string> }

/** What became of one server of a configuration file. */
export type Row = { readonly name: string } & (
  | Report
  | { readonly error: Omit<Terminal.Failure, "trace">; readonly trace: Terminal.Failure["trace"] }
  | { readonly disabled: true }
)

/** What the two checks' reports have in common. */
interface Judged {
  readonly findings: ReadonlyArray<
    Omit<Check.Report["findings"][number], "severity"> & { readonly severity: string; readonly exchange?: string }
  >
  readonly untested: Check.Report["untested"]
  readonly missing?: Report["missing"]
}

const count = ({ findings }: Judged, level: string): number =>
  findings.filter(({ severity }) => severity === level).length

export const fails = (report: Judged): boolean => count(report, "MUST") > 0 || Boolean(report.missing?.length)

const and = (parts: ReadonlyArray<string>): string => new Intl.ListFormat("en-GB").format(parts)

const tally = (report: Judged): string => {
  const parts = ["MUST", "SHOULD", "FIELD"].filter((level) => count(report, level) > 0)
  const broken = and(parts.map((level) => `${count(report, level)} ${level}`))
  return (
    (report.missing?.length ? `lacks ${and(report.missing)}, ` : "") +
    (broken ? `breaks ${broken}` : "no findings") +
    (report.untested.length > 0 ? `, ${report.untested.length} untested` : "")
  )
}

const mark = (report: Judged): readonly ["red" | "yellow" | "green", string] =>
  fails(report) ? ["red", "✗"] : report.findings.length + report.untested.length > 0 ? ["yellow", "!"] : ["green", "✓"]

const paragraph = (text: string, label = ""): string =>
  `    ${label}${Terminal.wrap(Terminal.line(text), Terminal.widthOf(process.stdout) - 4 - label.length).join(
    `\n    ${" ".repeat(label.length)}`
  )}`

const details = ({ findings, untested }: Judged): ReadonlyArray<string> => [
  ...findings.map(({ rule, severity, message, evidence, exchange, spec, fix }) =>
    [
      `  ${Terminal.paint(severity === "MUST" ? "red" : "yellow", severity)} ${Terminal.paint("bold", rule)}`,
      paragraph(message),
      paragraph(evidence, "Seen  "),
      ...(exchange === undefined ? [] : [`\n${exchange.replaceAll(/^/gm, "      ")}\n`]),
      paragraph(fix, "Fix   "),
      `    Spec  https://modelcontextprotocol.io/specification/${spec}`
    ].join("\n")
  ),
  ...untested.map(({ rule, evidence }) => `  ${Terminal.paint("dim", "untested")} ${rule}\n${paragraph(evidence)}`)
]

/** One server: the verdict, its revisions, the hosts that reach it, then each finding. */
export const one = (report: Report): string => {
  const { serverInfo, transport, revisions, hosts } = report
  const name = serverInfo ? Terminal.line(`${serverInfo.name} ${serverInfo.version}`).slice(0, 80) : "The server"
  const [colour, sign] = mark(report)
  return [
    Terminal.paint(colour, `${sign} ${name} over ${transport}: ${tally(report)}`),
    `  Speaks ${revisions.join(", ")}`,
    Terminal.table(
      ["Host", "Connects"],
      hosts.map(({ host, version, caveat }) => [
        host,
        version === null ? "no" : `at ${version}${caveat ? `, ${caveat}` : ""}`
      ])
    ),
    ...details(report)
  ].join("\n\n")
}

/** A client: the verdict, its revisions, then each finding with its exchange. */
export const client = (report: Judged & { readonly revisions: ReadonlyArray<string> }): string => {
  // One call always leaves some rules untested, so those alone are no reason for a warning.
  const [colour, sign] = mark({ ...report, untested: [] })
  return [
    Terminal.paint(colour, `${sign} The client: ${tally(report)}`),
    `  Speaks ${report.revisions.join(", ") || "no version that it names"}`,
    ...details(report)
  ].join("\n\n")
}

const cells = (row: Row): ReadonlyArray<string> => {
  if ("disabled" in row) return [row.name, "-", "-", "-", "disabled"]
  if ("error" in row) return [row.name, "-", "-", "-", `✗ ${row.error.tag}`]
  const hosts = row.hosts.filter(({ version }) => version !== null).map(({ host }) => host)
  return [row.name, row.transport, row.revisions.join(", "), hosts.join(", "), `${mark(row)[1]} ${tally(row)}`]
}

/** Servers against revisions. */
const matrix = (rows: ReadonlyArray<Row>): string => {
  const spoken = rows.flatMap((row) => ("revisions" in row ? row.revisions : []))
  const versions = [...new Set([...Revision.versions(Revision.known), ...spoken])].sort().reverse()
  const lacks = rows.map((row) => ("missing" in row ? (row.missing ?? []) : []).join(", "))
  const cell = (row: Row, version: string): string =>
    "disabled" in row ? "disabled" : "error" in row ? "unknown" : row.revisions.includes(version) ? "yes" : "no"
  return Terminal.table(
    ["Server", ...versions, ...(lacks.some(Boolean) ? ["Lacks"] : [])],
    rows.map((row, index) => [row.name, ...versions.map((version) => cell(row, version)), lacks[index] ?? ""])
  )
}

/** Several servers: a row for each, what is wrong with those that have something wrong, and who speaks what. */
export const many = (rows: ReadonlyArray<Row>): string =>
  [
    Terminal.table(["Server", "Transport", "Speaks", "Hosts", "Result"], rows.map(cells)),
    ...rows.flatMap((row) => {
      const parts =
        "disabled" in row
          ? []
          : "error" in row
            ? [Terminal.failure({ ...row.error, trace: [] }).replaceAll(/^/gm, "  ")]
            : details(row)
      return parts.length === 0 ? [] : [Terminal.paint("bold", Terminal.line(row.name)), ...parts]
    }),
    matrix(rows)
  ].join("\n\n")
