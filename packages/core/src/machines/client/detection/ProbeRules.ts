/** What the answer to `server/discover` means. */
import { hasStatusClass, isDiscovery, isModernRefusal, mutual, namesVersions } from "../Answer.ts"
import * as Failure from "../Failure.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import { mayBeGateway } from "./ExchangeRules.ts"
import type { Answered, Move } from "./Model.ts"
import { afterRefusal, best, fail, initialize, mayFallBack, probe, settleModern, untried } from "./Moves.ts"

export type Heard = Pick<Answered, "config" | "answer">

export const offersModern = ({ config, answer }: Heard): boolean =>
  namesVersions(answer) && mutual(config.modern, answer).length > 0

export const offersLegacy = ({ config, answer }: Heard): boolean =>
  namesVersions(answer) && mutual(config.legacy, answer).length > 0

export const probeRules: ReadonlyArray<Rule<Answered, Move>> = [
  {
    id: "probe.discovered",
    given: "A discover result with a mutual modern version",
    outcome: "The server is modern: take the best mutual version",
    spec: Spec.stdio,
    when: (input) => isDiscovery(input.answer) && offersModern(input),
    decide: ({ state, answer }) => settleModern(state, answer)
  },
  {
    id: "probe.retry",
    given: "-32022 with a mutual modern version that has not been retried, even the one just refused",
    outcome: "The server is modern: probe again at that version",
    spec: Spec.negotiation,
    when: (input) => offersModern(input) && untried(input.state, mutual(input.config.modern, input.answer)).length > 0,
    decide: ({ state, config, answer }) => {
      const version = best(untried(state, mutual(config.modern, answer)))
      return probe({ ...state, modern: true, tried: [...state.tried, version] }, version)
    }
  },
  {
    id: "probe.refuses-its-own",
    given: "-32022 whose mutual modern versions have all been retried",
    outcome: "Fail, naming both lists",
    spec: Spec.negotiation,
    when: offersModern,
    decide: ({ state, config, answer }) => fail(state, Failure.refusesItsOwn(config, answer))
  },
  {
    id: "probe.lists-legacy",
    given: "A discover result or -32022, with no mutual modern version but a mutual legacy one",
    outcome: "Send initialize at that version",
    spec: Spec.negotiation,
    field: "Legacy-only servers built on dual-era SDKs refuse the probe with -32022 and list their legacy versions.",
    when: offersLegacy,
    decide: (input) => afterRefusal(input, initialize(input.state, best(mutual(input.config.legacy, input.answer))))
  },
  {
    id: "probe.nothing-mutual",
    given: "A discover result or -32022, with nothing mutual or no usable list",
    outcome: "Fail, naming both lists",
    spec: Spec.negotiation,
    when: ({ answer }) => namesVersions(answer),
    decide: ({ state, config, to, answer }) => fail(state, Failure.nothingMutual(config, to.method, answer))
  },
  {
    id: "probe.modern-refusal",
    given: "-32020 or -32021",
    outcome: "The server is modern: fail with the cause",
    spec: Spec.http,
    when: ({ answer }) => isModernRefusal(answer),
    decide: ({ state, to, answer }) => fail(state, Failure.modernRefusal(to.method, answer))
  },
  {
    id: "probe.inconclusive",
    given: "500, an opaque failure in a browser, or 401 or 403 with credentials sent",
    outcome: "Let one initialize decide",
    spec: Spec.http,
    field: "Some legacy servers crash on an unknown method, and old CORS lists and gateways refuse the modern headers.",
    when: (input) => mayBeGateway(input) || (hasStatusClass(input.answer, 5) && mayFallBack(input.state)),
    decide: ({ state }) => initialize({ ...state, grounds: "guess" })
  },
  {
    id: "probe.legacy",
    given: "Any other error, whatever its code or id; any other result; any other 4xx; an empty 2xx",
    outcome: "The server is legacy: fall back to initialize",
    spec: Spec.stdio,
    field:
      "Some servers leave the id out of an error. On a stream that error may be an earlier message's, so the probe stays open beside initialize, and its own answer still counts.",
    when: ({ state }) => mayFallBack(state),
    decide: (input) => afterRefusal(input, initialize(input.state))
  },
  {
    id: "probe.broken",
    given:
      "An answer that is not modern from a server that has given a modern one, or a 500 with no era to fall back to",
    outcome: "Fail: a modern server is never downgraded",
    spec: Spec.eras,
    when: ({ state, answer }) => state.modern || hasStatusClass(answer, 5),
    decide: ({ state, to, answer }) =>
      fail(state, {
        _tag: "ProtocolViolation",
        message: `${Failure.answered(to.method, answer)} A modern server must answer it with its versions. Check the server's logs.`
      })
  },
  {
    id: "probe.not-modern",
    given: "An answer that is not modern, when the client speaks no legacy version",
    outcome: "The server is legacy: fail",
    spec: Spec.matrix,
    when: otherwise,
    decide: ({ state, config, to, answer }) =>
      fail(state, Failure.mismatch(config, [], `${Failure.answered(to.method, answer)} So it is a legacy server.`))
  }
]
