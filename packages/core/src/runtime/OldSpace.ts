/**
 * The limit of Node's old space, past which the process dies. V8 reports only its sum with the young generation, so it
 * is taken from whatever set it, or else estimated from below. Sizes are in megabytes, as Node's flags are.
 */
import { type NodeProcess, nodeProcess } from "./NodeProcess.ts"

const megabyte = 2 ** 20

/** The number that a flag was last given. Zero stands for none, as it does to V8. */
const flagOf = ({ env, execArgv }: NodeProcess, name: string): number | undefined => {
  const options = env.NODE_OPTIONS?.match(/(?:[^ "]|"(?:\\.|[^"\\])*")+/g) ?? []
  const words = [...options.map((word) => word.replaceAll('"', "")), ...execArgv]
  const values = words.flatMap((word, index) => {
    const [flag = "", value = words[index + 1]] = word.split("=")
    return flag.replaceAll("_", "-").replace(/^--?/, "--") === name ? [Number(value)] : []
  })
  return values.at(-1) || undefined
}

const oldSpaceOf = (node: NodeProcess): number => {
  const heap = node.getBuiltinModule("v8").getHeapStatistics().heap_size_limit / megabyte
  const memory = Math.min(node.constrainedMemory() || Infinity, node.getBuiltinModule("os").totalmem()) / megabyte

  const percentage = flagOf(node, "--max-old-space-size-percentage")
  const flagged = percentage ? Math.floor((memory * percentage) / 100) : flagOf(node, "--max-old-space-size")
  // A program may have changed NODE_OPTIONS for its children.
  if (flagged !== undefined && flagged < heap) return flagged

  // A flag overrides a worker's limits, even one that the worker cannot see.
  const worker = node.getBuiltinModule("worker_threads").resourceLimits
  const { maxOldGenerationSizeMb: old = Infinity, maxYoungGenerationSizeMb: young } = worker

  // The young generation is three semi-spaces, each rounded up to a power of two. The default is Node 24's, the larger.
  const semiSpace = flagOf(node, "--max-semi-space-size") ?? (young ? young / 3 : Math.min(64, memory / 64))
  const estimate = Math.max(heap - 3 * 2 ** Math.ceil(Math.log2(semiSpace)), heap / 8)
  // V8's default is never below 256 MB, which a small container cannot hold.
  return Math.min(old < heap ? old : estimate, memory / 2)
}

/** The old-space limit of this thread, or `undefined` off Node. Nothing is loaded until it is asked for. */
export const oldSpaceBytes = (): number | undefined => {
  const node = nodeProcess()
  return node && Math.floor(oldSpaceOf(node) * megabyte)
}
