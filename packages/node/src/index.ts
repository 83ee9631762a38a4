export * as ChildProcessTransport from "./ChildProcessTransport.ts"
export * as HttpListener from "./HttpListener.ts"
export * as NodeHttpTransport from "./NodeHttpTransport.ts"
export * as StdioTransport from "./StdioTransport.ts"
