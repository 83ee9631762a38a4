// The limit of a bridge: it starts a server, and passes bytes on without reading them.
// Usage: node pipe.mjs COMMAND ARGS…
import { spawn } from "node:child_process"

const [command, ...args] = process.argv.slice(2)
const { stdin, stdout } = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] })
process.stdin.pipe(stdin)
stdout.pipe(process.stdout)
