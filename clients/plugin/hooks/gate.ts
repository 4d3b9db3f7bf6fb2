// The messenger between a session and the daemon: it asks before each model request, reports after it, and
// carries out the answer. Every decision and nearly every sentence is the daemon's.
import type { EngineInterface, On, TurnStepChunk, TurnStepInput, TurnStepResult } from 'claude-code'

import { type Admitted, type CommandAnswer, EFFORTS, OUTAGE_S, type Told } from './answers'
import { isOff } from './off'

type Link = { off: boolean; socket: string; env: Record<string, string> }

const POLL_S = 20
const SOCKET_PATIENCE_MS = 1000
const FALLBACK_PATIENCE_MS = 15_000
const PEOPLE = ['composer', 'bridge', 'slack-ping']
const [STOP, SPEND] = ['Stop here', 'Spend the reserve'] // a stray Enter takes the first
const UNENFORCED = '[paced] Stopped: the budget cannot be enforced, because paced does not answer. Run `paced doctor`.'

let linking: Promise<Link | undefined> | undefined
let isInteractive = true
let isBudgeted = false
let isAsking = false
let serial = 0
let refusals = 0 // how many responses have been usage-limit 429s
let ending: string | undefined // why this headless run has been stopped
let closing: string | undefined
let lifting: Promise<string | undefined> | undefined // the ceiling on background work, as it was
let lastSaid: string | undefined
let lastStatus: string | undefined
const busy = new Set<string>() // agents that are in a turn
const reports = new Map<string, Promise<Told | undefined>>() // each agent's last, with any advice for it

export function registerGate(on: On) {
  on('session.start', async ($, e, next) => {
    isInteractive = e.isInteractive
    await $.env.set('PACED_MOD', (await hello($))?.env.CLAUDE_PID ?? '') // the classic hooks stand down
    if (await link($)) {
      await $.command.register({ name: 'paced', description: 'Usage, holds, priority and budget', immediate: true })
      await tell($, 'start', {})
    }
    return next(e)
  })

  on('prompt.submit', async ($, e, next) => {
    const told = await tell($, 'prompt', { by_person: PEOPLE.includes(e.origin.kind) })
    if (told?.note) $.ui.log(told.note)
    // A dropped prompt exits 0, so a headless run is refused at its request instead.
    if (told?.refusal && isInteractive) return { drop: told.refusal }
    return next(told?.context ? { ...e, context: [...(e.context ?? []), told.context] } : e)
  })

  on('turn.step', async function* ($, e, next) {
    if (!(await link($)) && !isBudgeted) return yield* next(e)
    const agent = e.agentId ?? 'main'
    busy.add(agent)
    await takeReport(agent)
    for (;;) {
      const about = { agent, request: `${e.turnId}:${e.index}:${++serial}`, model: e.model }
      let admitted = await admit($, about)
      try {
        while (admitted.action === 'wait' && !next.signal.aborted) {
          if (e.agentId && !isInteractive) await liftCeiling($)
          await showHold($, admitted)
          admitted = await admit($, about, admitted)
          // A subagent that shows no progress for ten minutes is killed. This reaches no transcript.
          if (e.agentId && admitted.action === 'wait') yield { kind: 'thinking', index: 0, text: '' }
        }
      } finally {
        if (admitted.action === 'wait') await tell($, 'withdraw', { agent })
      }
      if (next.signal.aborted) return yield* next(e)
      if (admitted.action === 'stop') return yield* stop($, e, admitted.text ?? UNENFORCED)
      if (!e.agentId) ending = undefined
      if (lastSaid) await resume($)

      // Chunks are kept back until the response proves real, so that a refused one can be sent again unseen.
      const [sentAt, refusalsBefore] = [Date.now(), refusals]
      const stream = next(capEffort(e, admitted))
      let kept: TurnStepChunk[] | undefined = []
      for await (const chunk of stream) {
        if (kept && chunk.kind === 'engine') kept.push(chunk)
        else {
          yield* [...(kept ?? []), chunk]
          kept = undefined
        }
      }
      const result = await stream.result
      const refused = kept !== undefined && refusals > refusalsBefore && !next.signal.aborted
      const reporting = report($, {
        ...about,
        tokens: result.usage,
        duration_s: Math.max(0, Date.now() - sentAt) / 1000,
        refused,
        continues: result.toolUses.length > 0,
      })
      // The report goes while the tools run. Only a refusal has to wait for its answer.
      reports.set(agent, reporting)
      if (refused && (await reporting)?.retry) continue
      yield* kept ?? []
      return result
    }
  }).catch(async function* ($, e, next) {
    if (isBudgeted && !next.called) return yield* stop($, e, UNENFORCED)
    return yield* next(e)
  })

  // A failed step does not say why it failed. This event does, and is raised with or without a collector.
  on('telemetry.log', { to: 'collector', event: 'api_error' }, ($, e, next) => {
    if ('attributes' in e && Number(e.attributes?.status_code) === 429) refusals++
    return next(e)
  })

  // Not `tool.call`: a tool starts while its reply is still streaming, before the report that brings the advice.
  on('classic.PostToolBatch', async ($, e, next) => {
    const result = await next(e)
    const text = (await takeReport(e.agent_id ?? 'main'))?.context
    return text ? { ...result, additionalContext: [...(result.additionalContext ?? []), text] } : result
  })

  // Claude Code's own countdown is not this task's budget, and would contradict the meter.
  on('prompt.attachment', { type: 'total_tokens_reminder' }, ($, e, next) => (isBudgeted ? { text: null } : next(e)))

  on('session.compact', async ($, e, next) => {
    const result = await next(e)
    if (result.messages) await tell($, 'start', { agent: e.agentId ?? 'main', compacted: true })
    return result
  })

  on('turn.complete', async ($, e, next) => {
    await takeReport(e.agentId ?? 'main')
    busy.delete(e.agentId ?? 'main')
    const told = await tell($, 'withdraw', { agent: e.agentId ?? 'main', done: true })
    if (told?.note && isInteractive) $.ui.log(told.note)
    else if (!e.agentId) closing = told?.note ?? undefined
    if (ending && !busy.size) await failRun($)
    if (!e.agentId && !busy.size) await restoreCeiling($)
    if (told?.end_run) $.clock.after(0, () => void runClient($, 'end', '', 0).catch(() => undefined))
    return next(e)
  })

  on('session.end', async ($, e, next) => {
    if (closing && !ending) await say($, `[paced] ${closing}`)
    await tell($, 'end', { session: e.sessionId, cleared: e.reason === 'clear' })
    return next(e)
  })

  on('command.run', { command: 'paced' }, async ($, e, next) => {
    if (/^\s*context(\s|$)/.test(e.args)) return next(e)
    const args = e.args.replace(/\p{Surrogate}/gu, '\ufffd') // half an emoji is not valid in the daemon's JSON
    const answer = await call<CommandAnswer>($, 'command', { args, can_submit: isInteractive })
    if (!answer) return { text: 'paced does not answer. Run `paced doctor`.', isTextDisplayOnly: true, exitCode: 1 }
    isBudgeted = answer.budgeted === true
    showStatus($, answer.status)
    const { task } = answer
    // A plugin's own prompt skips its `prompt.submit` hook, so the budget's protocol goes with the command.
    const protocol = task && (await tell($, 'prompt', { by_person: true }))?.context
    if (task) $.clock.after(0, () => void $.prompt.submit({ text: task, asUser: true }))
    // A command's text is not drawn until the turn ends, which under a hold is hours away.
    const logs = isInteractive && busy.has('main')
    if (logs) for (const row of answer.text.split('\n').filter(Boolean)) $.ui.log(row)
    return {
      ...(!logs && { text: answer.text, isTextDisplayOnly: true }),
      ...(protocol && { context: [protocol] }),
      exitCode: answer.failed ? 1 : 0,
    }
  })
}

async function* stop($: EngineInterface, e: TurnStepInput, text: string): AsyncGenerator<TurnStepChunk, TurnStepResult> {
  if (!isInteractive && !ending) await say($, (ending = text))
  // Before the answer, or the run may print a result that claims success.
  if (!isInteractive && !e.agentId && busy.size <= 1) await failRun($)
  yield { kind: 'text', index: 0, text }
  yield { kind: 'stop', stopReason: 'end_turn', usage: null }
  return { turnId: e.turnId, index: e.index, answer: text, toolUses: [], stopReason: 'end_turn', usage: null }
}

/** Left to finish, a stopped `claude -p` exits 0 and claims success. Not by the client, which may be what is broken. */
async function failRun($: EngineInterface) {
  const argv = ['/bin/sh', '-c', 'kill -TERM "${CLAUDE_PID:-$PPID}" && sleep 5']
  await $.process.run(argv, { env: await childEnv($) }).catch(() => undefined)
}

/** Ten minutes after the main thread's last turn, `claude -p` abandons held subagents and exits 0. */
function liftCeiling($: EngineInterface) {
  return (lifting ??= $.env.get('CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS').then(async before => {
    await $.env.set('CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS', '0')
    return before
  }))
}

async function restoreCeiling($: EngineInterface) {
  const lifted = lifting
  lifting = undefined
  if (lifted) await $.env.set('CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS', await lifted)
}

function capEffort(e: TurnStepInput, { effort_cap: cap }: Admitted): TurnStepInput {
  return cap && typeof e.effort === 'string' && EFFORTS.indexOf(e.effort) > EFFORTS.indexOf(cap) ? { ...e, effort: cap } : e
}

/** Ask once, or with the last answer, long-poll. If paced is broken the work goes on, unless it has a budget. */
async function admit($: EngineInterface, about: object, last?: Admitted): Promise<Admitted> {
  const known = last && { known: last.reason, held_until_at: last.until_at, wait_s: POLL_S }
  const giveUpAt = last ? Math.min(Date.now() + OUTAGE_S * 1000, (last.until_at ?? Infinity) * 1000) : 0
  for (;;) {
    const admitted = await call<Admitted>($, 'admit', { ...about, ...known })
    if (admitted) return admitted
    if (Date.now() >= giveUpAt) return { action: isBudgeted ? 'stop' : 'go' }
    await $.process.run(['/bin/sleep', '1']) // unlike `$.clock.sleep`, this takes none of the hook's own time
  }
}

async function report($: EngineInterface, params: object) {
  const told = await tell($, 'report', params).catch(() => undefined)
  if (told?.note) await (isInteractive ? $.ui.log(told.note) : say($, `[paced] ${told.note}`))
  return told
}

/** An agent's calls reach the daemon in order, because each waits here for its last report. */
function takeReport(agent: string) {
  const reporting = reports.get(agent)
  reports.delete(agent)
  return reporting
}

async function showHold($: EngineInterface, { text, question, reason }: Admitted) {
  if (!text) return
  showStatus($, text)
  if (question && !isAsking) void ask($, question)
  if (reason === lastSaid) return
  lastSaid = reason ?? undefined // before the await, or each held agent would say it
  await (isInteractive ? $.ui.log(text) : say($, `[paced] ${text}`))
}

async function resume($: EngineInterface) {
  lastSaid = undefined
  showStatus($, null)
  if (!isInteractive) await say($, '[paced] Going on.')
}

/** Not awaited: the hold goes on being polled, and ends by itself if nobody answers before the reset. */
async function ask($: EngineInterface, question: string) {
  isAsking = true
  const choice = await $.ui.ask(question, { options: [STOP, SPEND], header: 'paced' }).catch(() => STOP)
  await call($, 'answer', { spend: choice === SPEND })
  isAsking = false
}

function showStatus($: EngineInterface, text?: string | null) {
  if ((text ?? undefined) !== lastStatus) $.ui.status((lastStatus = text ?? undefined))
}

async function tell($: EngineInterface, method: string, params: object) {
  const told = await call<Told>($, method, params)
  if (told && method !== 'end') {
    isBudgeted = told.budgeted === true
    showStatus($, told.status)
  }
  return told
}

/** Over the socket, else through the client, which answers from the state file. Undefined: neither works. */
async function call<T>($: EngineInterface, method: string, given: object): Promise<T | undefined> {
  const found = await link($)
  if (!found) return undefined
  const [session, usage] = await Promise.all([$.session.id(), $.session.usage()])
  const params = { env: found.env, session, usage, ...given }
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })
  const waitMs = 'wait_s' in given ? POLL_S * 1000 : 0
  try {
    const init = { method: 'POST', socketPath: found.socket, body, timeoutMs: waitMs + SOCKET_PATIENCE_MS }
    const reply = JSON.parse((await $.http.fetch('http://paced/rpc', init)).text)
    if (reply.id !== null) return reply.result
  } catch {}
  try {
    return JSON.parse(await runClient($, 'call', body, waitMs)).result
  } catch {
    return undefined
  }
}

/** The client finds the socket, starts the daemon if need be, and picks out the variables that are sent. */
function hello($: EngineInterface) {
  return (linking ??= runClient($, 'hello', '', 0)
    .then(out => JSON.parse(out) as Link)
    .catch(async () => {
      const [budget, pool] = [(await $.env.get('PACED_BUDGET')) ?? '', (await $.env.get('PACED_POOL')) ?? '']
      isBudgeted = !isOff(await $.env.get('PACED_OFF')) && (!/^\s*(off)?\s*$/i.test(budget) || pool.trim() !== '')
      return undefined
    }))
}

async function link($: EngineInterface) {
  const found = await hello($)
  return found?.off ? undefined : found
}

async function say($: EngineInterface, text: string) {
  $.ui.log(text) // for a stream-json reader
  await runClient($, 'say', text, 0).catch(() => undefined)
}

async function runClient($: EngineInterface, command: string, stdin: string, waitMs: number) {
  const argv = [`${$.plugin.root}/scripts/paced-client`, command]
  const env = await childEnv($)
  return (await $.process.run(argv, { stdin, env, timeoutMs: waitMs + FALLBACK_PATIENCE_MS })).stdout
}

/** What a classic hook would be given. The first versions with mods have no `hookEnv`: blank what may be an outer session's. */
async function childEnv($: EngineInterface): Promise<Record<string, string>> {
  try {
    return await $.process.hookEnv()
  } catch {
    return { CLAUDE_PID: '', CLAUDE_CODE_SESSION_ATTENDED: '', CLAUDE_PROJECT_DIR: await $.session.cwd() }
  }
}
