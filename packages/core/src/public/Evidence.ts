/** What users see of the reading of answers. */
export { answerOf, readReply, unreadableOf } from "../machines/client/Evidence.ts"
export type { Contents, Posted, WholeReply } from "../machines/client/Evidence.ts"
