// Every load on every subject that it applies to. Needs Linux, and 12,000 open files for each process.
import { after, describe, it } from "node:test"
import { requests } from "./loads/Requests.mjs"
import { results } from "./loads/Results.mjs"
import { sessions } from "./loads/Sessions.mjs"
import { streams } from "./loads/Streams.mjs"
import { start, subjects } from "./Subjects.mjs"
import * as Trial from "./Trial.mjs"

const loads = [...requests, ...results, ...sessions, ...streams]

// Much of a load is spent waiting for a refusal, so several subjects run at once.
void describe("under a 256 MB heap", { concurrency: 4 }, () => {
  for (const kind of subjects) {
    void describe(kind.name, { concurrency: 1 }, () => {
      /** Loads follow one another on one process, so what each leaks adds up. One that fails takes the process with it. */
      let survivor
      after(() => survivor?.stop())

      for (const { name, applies, onSocket, mode, isAlone = mode !== undefined, run } of loads) {
        // A socket is read as stdio is, so it gets only the loads in which it matters that there are other clients.
        if (applies?.(kind) === false || (kind.front === "socket" && !onSocket)) continue
        void it(name, { timeout: 180_000 }, async (test) => {
          const reused = isAlone ? undefined : survivor
          if (reused !== undefined) survivor = undefined
          const subject = reused ?? (await start(kind, mode))
          test.after(() => subject === survivor || subject.stop())
          if (reused === undefined) await Trial.prepare(subject)
          await Trial.run(subject, run)
          if (!isAlone) survivor = subject
        })
      }
    })
  }
})
