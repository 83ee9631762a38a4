/** HTTP to a server that listens on a Unix socket or a named pipe. */
import * as Effect from "effect/Effect"
import {
  type ExchangeTransport,
  type Headers,
  type HeadersFunction,
  HttpTransport,
  TransportError
} from "mcp-negotiate"
import type * as Http from "node:http"
import * as Builtins from "../Builtins.ts"
import * as Cookies from "./Cookies.ts"
import * as NodeExchange from "./NodeExchange.ts"

/** The URL gives only the `Host` header and the path. */
export const make = (socketPath: string, url: URL, headers?: Headers | HeadersFunction): ExchangeTransport => {
  const options: Http.AgentOptions & Http.RequestOptions = { ...NodeExchange.pooling, socketPath }
  const send = NodeExchange.make({ agent: new (Builtins.http().Agent)(options) })
  const naming = ({ kind, message }: TransportError): TransportError =>
    new TransportError({ kind, message: message.replace(url.origin, () => socketPath) })
  const exchange = Cookies.keep((request) => Effect.mapError(send(request), naming))
  return { ...HttpTransport.make(url, { headers, exchange }), key: JSON.stringify([socketPath, url.pathname]) }
}
