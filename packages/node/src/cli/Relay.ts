/**
 * The process that a client under `check-client` starts as its stdio server. It carries lines to and from the simulated
 * server on a loopback port. It imports nothing of ours, because a client's probe timeout runs while it starts.
 */
import { connect } from "node:net"
import { createInterface } from "node:readline"

const socket = connect({ host: "127.0.0.1", port: Number(process.argv[2]), noDelay: true })
const exit = (code: number): void => void process.stdout.write("", () => process.exit(code))

process.stdin.pipe(socket)
process.stdout.on("error", () => process.exit(1))
createInterface(socket)
  // No simulated server says a bare number, so that is how it gives its exit code.
  .on("line", (line) => (/^\d+$/.test(line) ? exit(Number(line)) : process.stdout.write(`${line}\n`)))
  .on("close", () => exit(0))
  .on("error", () => exit(1))
