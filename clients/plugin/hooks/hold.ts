// Waits out a hold: polls the daemon, sends the checks that it asks for, and tells the person.
import type { TurnStepChunk } from 'claude-code'

import { type Admitted, OUTAGE_S } from './answers'
import { call, tell } from './daemon'
import type { Host } from './host'
import type { About } from './reports'
import { type Response, service, told } from './service'
import { session } from './session'
import { notify, say, showStatus, tellPerson } from './voice'

const POLL_S = 20
const CHECK_PATIENCE_MS = 10_000

export const hold = {
  said: undefined as string | undefined, // the reason that the person was last given
  asked: undefined as string | undefined,
  isAsking: false,
}
let lifting: Promise<string | undefined> | undefined // the ceiling on background work, as it was

/** Ask until the answer is to go or to stop, or the step is interrupted. */
export async function* untilAdmitted(
  host: Host,
  about: About,
  first: Admitted | undefined,
  signal: AbortSignal,
): AsyncGenerator<TurnStepChunk, Admitted> {
  const isSubagent = about.agent !== 'main'
  let admitted = first ?? (await admit(host, about))
  try {
    while (admitted.action === 'wait' && !signal.aborted) {
      if (isSubagent && !session.isTerminal) await liftCeiling(host)
      await showHold(host, admitted)
      const wasChecked = admitted.check && (await check(host))
      admitted = await admit(host, about, admitted, wasChecked ? 0 : POLL_S)
      // A subagent that shows no progress for ten minutes is killed. This reaches no transcript.
      if (isSubagent && admitted.action === 'wait') yield { kind: 'thinking', index: 0, text: '' }
    }
  } finally {
    if (admitted.action === 'wait') await tell(host, 'withdraw', { agent: about.agent })
  }
  if (admitted.action === 'go' && hold.said && !signal.aborted) await resume(host)
  return admitted
}

/** Ask once, or with the last answer, long-poll. If paced is broken the work goes on, unless it has a budget. */
async function admit(host: Host, about: About, last?: Admitted, wait_s = 0): Promise<Admitted> {
  const known = last && { known: last.reason, held_until_at: last.until_at, wait_s }
  const giveUpAt = last ? Math.min(Date.now() + OUTAGE_S * 1000, (last.until_at ?? Infinity) * 1000) : 0
  for (;;) {
    const admitted = await call<Admitted>(host, 'admit', { ...about, ...known }, wait_s)
    if (admitted) return admitted
    if (Date.now() >= giveUpAt) return { action: session.isBudgeted ? 'stop' : 'go' }
    await host.run(['/bin/sleep', '1']) // unlike the mod's own clock, this takes none of the hook's time
  }
}

/** The smallest request there is, for its headers: they say which account this is, and where it stands. */
async function check(host: Host) {
  const [sentAt, abort] = [Date.now(), new AbortController()]
  let response: Response | undefined
  service.onResponse = found => {
    response = found
    if (found.status === 429) abort.abort() // or Claude Code would try it three times
  }
  const request = { model: 'haiku', prompt: '.', maxTokens: 1, timeoutMs: CHECK_PATIENCE_MS }
  const result = await host.complete(request, { signal: abort.signal }).catch(() => undefined)
  service.onResponse = undefined
  if (result?.isAnswered || (result && 'status' in result && result.status)) service.seesHeaders ??= false
  const duration_s = Math.max(0, Date.now() - sentAt) / 1000
  return tell(host, 'checked', { response: told(response), duration_s })
}

async function showHold(host: Host, { text, question, choices, reason }: Admitted) {
  if (!text) return
  showStatus(host, text)
  if (question && choices && !hold.isAsking && reason !== hold.asked) void ask(host, question, choices, reason ?? undefined)
  if (reason === hold.said) return
  hold.said = reason ?? undefined // before the await, or each held agent would say it
  await tellPerson(host, text)
  if (!session.isHeadless && reason !== 'queue') void notify(host, text).catch(() => undefined)
}

/** Not awaited: the hold goes on being polled, and ends by itself if nobody answers before the reset. */
async function ask(host: Host, question: string, choices: string[], reason?: string) {
  Object.assign(hold, { isAsking: true, asked: reason })
  const choice = await host.ask(question, choices).catch(() => undefined)
  await call(host, 'answer', { spend: choice === choices[1] })
  hold.isAsking = false
}

async function resume(host: Host) {
  hold.said = hold.asked = undefined
  showStatus(host, null)
  if (session.isHeadless) await say(host, '[paced] Going on.')
}

/** Ten minutes after the main thread's last turn, `claude -p` abandons held subagents and exits 0. */
function liftCeiling({ variables: { ceiling } }: Host) {
  return (lifting ??= ceiling.get().then(async before => {
    await ceiling.set('0')
    return before
  }))
}

export async function restoreCeiling(host: Host) {
  const lifted = lifting
  lifting = undefined
  if (lifted) await host.variables.ceiling.set(await lifted)
}
