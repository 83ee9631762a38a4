#!/usr/bin/env node
import * as Frames from "./Frames.ts"
import { main } from "./Main.ts"

Frames.mapToSources()

// Everything has been flushed and closed by now, and an open stdin must not keep the process alive.
process.exit(await main(process.argv.slice(2)))
