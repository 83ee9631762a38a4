#!/usr/bin/env node
import { main } from "./Main.ts"

// Everything has been flushed and closed by now, and an open stdin must not keep the process alive.
process.exit(await main(process.argv.slice(2)))
