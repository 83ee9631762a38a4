export type * from "../services/Credentials.ts"
export { fromFunction } from "../transports/Keeper.ts"
