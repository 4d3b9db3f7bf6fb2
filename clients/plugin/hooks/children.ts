// What the daemon needs to know about a `claude` that this session starts: whether it is waited for, and its budget.
import { call } from './daemon'
import type { Host } from './host'
import { session } from './session'

const DISPATCHED = /backgrounded · ([0-9a-f]{8})\b/g // what `claude --bg` prints

const causes = new Set<'state' | 'hooks'>()
let telling: Promise<unknown> | undefined

/** Between turns, a session waits for its start's hooks, a `!` command or a compaction. In a turn the daemon knows. */
export function noteBusy(host: Host, cause: 'state' | 'hooks', isBusy: boolean) {
  const wasBusy = causes.size > 0
  isBusy ? causes.add(cause) : causes.delete(cause)
  const busy = causes.size > 0
  if (busy === wasBusy || session.isHeadless || session.busy.has('main')) return telling
  return (telling = Promise.resolve(telling).then(() => call(host, 'busy', { busy })).catch(() => undefined))
}

/** A `--bg` session gets none of this one's variables, so only its printed id can tie it to the budget. */
export async function noteDispatched(host: Host, bashResult: object) {
  const ids = [...new Set([...JSON.stringify(bashResult).matchAll(DISPATCHED)].map(found => found[1]))]
  if (ids.length) await call(host, 'dispatched', { ids })
}
