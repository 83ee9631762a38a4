/** How each host writes its file. The first row that finds servers in a file reads it. */
import * as Placeholders from "./Placeholders.ts"
import * as Sections from "./Sections.ts"
import * as Shapes from "./Shapes.ts"

/** Paths are matched with forward slashes. */
export interface Host {
  readonly name: string
  /** The paths that the row is kept to. Default: any. */
  readonly only?: RegExp
  /** What follows the project's folder in the path of a project's file. */
  readonly inProject: RegExp
  readonly servers: Sections.Sections
  readonly fill: Placeholders.Fill
  readonly shape?: Shapes.Shape
  /** Its own names for fields. */
  readonly keys?: Readonly<Partial<Record<"env" | "headers" | "headersHelper", string>>>
  /** The variable in which it tells a server the project's folder. */
  readonly projectVariable?: string
}

const usual = {
  inProject: /\/(\.(vscode|cursor)\/[^/]+|\.mcp\.json)$/,
  servers: Sections.usual,
  fill: Placeholders.braced
}

const claudeCode = { ...usual, only: /\/\.(mcp|claude)\.json$/, projectVariable: "CLAUDE_PROJECT_DIR" }

export const hosts: ReadonlyArray<Host> = [
  {
    name: "Gemini CLI",
    only: /\/\.gemini\//,
    inProject: /\/\.gemini\/[^/]+$/,
    servers: Sections.usual,
    fill: Placeholders.bracedOrBare,
    shape: Shapes.gemini
  },
  { name: "Claude Code", ...claudeCode },
  { name: "Claude Desktop, Cursor and VS Code", ...usual },
  {
    name: "Codex",
    inProject: /\/\.codex\/[^/]+$/,
    servers: Sections.under("mcp_servers"),
    fill: Placeholders.none,
    shape: Shapes.codex,
    keys: { headers: "http_headers", headersHelper: "http_headers_helper" }
  },
  {
    name: "Zed",
    inProject: /\/\.zed\/[^/]+$/,
    servers: Sections.under("context_servers"),
    fill: Placeholders.none,
    shape: Shapes.zed
  },
  {
    name: "opencode",
    inProject: /(\/\.opencode|(?<!\/\.config\/opencode))\/opencode\.jsonc?$/,
    servers: Sections.underMcp,
    fill: Placeholders.tagged,
    shape: Shapes.opencode,
    keys: { env: "environment" }
  },
  { name: "Claude Code, as a bare map", ...claudeCode, servers: Sections.bare },
  { name: "A bare map", ...usual, servers: Sections.bare }
]
