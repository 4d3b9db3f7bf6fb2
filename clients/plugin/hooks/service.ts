// What the service says in its responses. Nothing here reads or changes a request.
import type { On } from 'claude-code'

export type Response = { status: number; headers: Record<string, string>; at: number; fast: boolean }

const MAX_UNCLAIMED = 64
const PREFIX = 'anthropic-ratelimit-'

export const service = {
  isHeard: false, // either hook below has run
  seesHeaders: undefined as boolean | undefined, // undefined until a response has come
  refusals: 0, // responses that named a full window or, where headers cannot be seen, any 429 that was not retried
  lastError: '', // the service's own words for the last of them
  lastPaid: undefined as Response | undefined, // the last response that names credits as its payer
  wasFast: false, // the last request
  onResponse: undefined as ((response: Response) => void) | undefined,
  claims: new Map<string, (response: Response) => void>(), // by agent, for its request in flight
}
const unclaimed = new Map<string, Response>() // by request id

export const namesLimit = ({ status, headers }: Response) => status === 429 && headers[`${PREFIX}unified-status`] === 'rejected'

const namesCredits = ({ headers }: Response) =>
  headers[`${PREFIX}unified-overage-in-use`] === 'true' || headers[`${PREFIX}unified-representative-claim`] === 'overage'

export function registerService(on: On) {
  on('http.fetch', { url: /\/v1\/messages(\?|$)/ }, async ($, e, next) => {
    const result = await next(e)
    if (next.origin.plugin === 'engine' && result.value) {
      const { status, headers } = result.value
      const kept = Object.entries(headers).filter(([name]) => name === 'date' || name.startsWith(PREFIX))
      const response = { status, headers: Object.fromEntries(kept), at: Date.now(), fast: false }
      service.isHeard = service.seesHeaders = true
      service.refusals += Number(namesLimit(response))
      if (namesCredits(response)) service.lastPaid = response
      unclaimed.set(headers['request-id'] ?? '', response)
      if (unclaimed.size > MAX_UNCLAIMED) unclaimed.delete(unclaimed.keys().next().value ?? '')
      service.onResponse?.(response)
    }
    return result
  })

  // These events are raised with or without a collector. They say which agent a response was for.
  on('telemetry.log', { to: 'collector', event: ['api_request', 'api_error'] }, ($, e, next) => {
    const about = ('attributes' in e && e.attributes) || {}
    service.isHeard = true
    const response = unclaimed.get(String(about.request_id ?? ''))
    if (Number(about.status_code) === 429) {
      service.lastError = String(about.error ?? '')
      const mayPass = Number(about.attempt ?? 1) <= 1 && !/credits|extra usage/i.test(service.lastError)
      service.refusals += Number(!service.seesHeaders && mayPass)
    }
    if (response && /^(sdk|repl_main_thread|agent:)/.test(String(about.query_source))) {
      service.wasFast = about.speed === 'fast'
      service.claims.get(String(about.agent_id ?? 'main'))?.({ ...response, fast: service.wasFast })
    }
    return next(e)
  })
}

/** As the daemon takes it. */
export const told = (response?: Response) =>
  response && { status: response.status, headers: response.headers, fast: response.fast, age_s: Math.max(0, Date.now() - response.at) / 1000 }
