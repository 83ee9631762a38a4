import { onTestFinished } from "vitest"

/** Until the test ends, code that asks for the platform is told this one. `npm run test:windows` has the real thing. */
export const pretend = (platform: NodeJS.Platform) => {
  const real = process.platform
  Object.defineProperty(process, "platform", { value: platform })
  onTestFinished(() => void Object.defineProperty(process, "platform", { value: real }))
}
