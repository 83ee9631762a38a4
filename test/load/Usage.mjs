// What a process uses, from Linux's /proc.
import { readFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"

const read = (pid, file) => readFileSync(`/proc/${pid}/${file}`, "utf8")

/** The most bytes that it has had resident. */
export const peak = (pid) => 1024 * Number(/VmHWM:\s*(\d+)/.exec(read(pid, "status"))[1])

/** The nanoseconds for which its main thread has run or has been ready to. */
const wanted = (pid) => {
  try {
    const [running, ready] = read(pid, "schedstat").split(" ")
    return Number(running) + Number(ready)
  } catch {
    return 0
  }
}

/** Waits until the processes have nothing to do. No event says that a server has stopped for a client that does not read. */
export const atRest = async (pids) => {
  const total = () => pids.reduce((sum, pid) => sum + wanted(pid), 0)
  for (let before = -Infinity; total() - before > 50e6; await sleep(250)) before = total()
}
