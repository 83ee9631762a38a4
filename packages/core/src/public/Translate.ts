/** What users see of translation: all that a server needs to answer a request, and a client to read its error. */
export { description, error, handlerError, result } from "../protocol/translate/Translate.ts"
