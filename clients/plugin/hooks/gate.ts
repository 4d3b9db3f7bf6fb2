// The messenger between a session and the daemon: it asks before each model request, reports after it, and
// carries out the answer. Every decision and nearly every sentence is the daemon's.
import type { EngineInterface, On, TurnStepChunk, TurnStepInput, TurnStepResult } from 'claude-code'

import { type Admitted, type CommandAnswer, EFFORTS, OUTAGE_S, type Told } from './answers'
import { isOff } from './off'
import { namesLimit, type Response, service, told as asTold } from './service'

type Link = { off: boolean; socket: string; env: Record<string, string>; terminal: boolean; has_strays: boolean }

const POLL_S = 20
const SOCKET_PATIENCE_MS = 1000
const FALLBACK_PATIENCE_MS = 15_000
const TELEMETRY_PATIENCE_MS = 200
const CHECK_PATIENCE_MS = 10_000
const PRESENCE_EVERY_MS = 15_000
const INVALID_PARAMS = -32602 // from a daemon of another version, which the client may be able to replace
const UNANSWERED = 'paced does not answer this plugin, so the session is not being paced. Run `paced doctor`.'
const UNENFORCED = '[paced] Stopped: the budget cannot be enforced, because paced does not answer. Run `paced doctor`.'

let linking: Promise<Link | undefined> | undefined
let isTerminal = true // a prompt or a command that is typed reaches the mod even in mid-turn
let isHeadless = false // only the daemon decides this
let isBudgeted = false
let isAsking = false
let serial = 0
let lastId: string | undefined
let parent: string | undefined
let presentAt = 0
let dialogAt = 0 // when a dialog was last open
let presence: Promise<unknown> | undefined
let lastAsked: string | undefined
let ending: string | undefined // why this headless run has been stopped
let closing: string | undefined
let lifting: Promise<string | undefined> | undefined // the ceiling on background work, as it was
let lastSaid: string | undefined
let lastStatus: string | undefined
const busy = new Set<string>() // agents that are in a turn
const reports = new Map<string, Promise<Told | undefined>>() // each agent's last, with any advice for it

export function registerGate(on: On) {
  on('session.start', async ($, e, next) => {
    isTerminal = e.isInteractive
    await $.env.set('PACED_MOD', (await hello($))?.env.CLAUDE_PID ?? '') // the classic hooks stand down
    if (await link($)) {
      await $.command.register({ name: 'paced', description: 'Usage, holds, priority and budget', immediate: true })
      if (!(await tell($, 'start', {}))) await (isTerminal ? $.ui.log(UNANSWERED) : say($, `[paced] ${UNANSWERED}`))
    }
    return next(e)
  })

  on('prompt.submit', async ($, e, next) => {
    const told = await tell($, 'prompt', { origin: e.origin.kind })
    if (told?.note) $.ui.log(told.note)
    // A dropped prompt exits 0, so a headless run is refused at its request instead.
    if (told?.refusal && !isHeadless) return { drop: told.refusal }
    return next(told?.context ? { ...e, context: [...(e.context ?? []), told.context] } : e)
  })

  on('prompt.edit', ($, e, next) => {
    notePresence($)
    return next(e)
  })

  // A pattern, because naming an event that an older Claude Code lacks keeps the whole module from loading there.
  on('session.*', { status: /./ }, ($, e, next) => {
    if (next.is('session.state', e) && (e.status === 'waiting' || dialogAt === Infinity)) {
      dialogAt = e.status === 'waiting' ? Infinity : Date.now()
    }
    return next(e)
  })

  on('telemetry.log', { to: 'collector', event: 'tool_decision' }, ($, e, next) => {
    const isAnswer = String('attributes' in e && e.attributes?.source).startsWith('user_') && Date.now() - dialogAt < 1000
    if (isAnswer && !isAsking) notePresence($, 0)
    return next(e)
  })

  on('turn.step', async function* ($, e, next) {
    if (!(await link($)) && !isBudgeted) return yield* next(e)
    const agent = e.agentId ?? 'main'
    busy.add(agent)
    await Promise.all([takeReport(agent), presence])
    for (;;) {
      const about = { agent, request: `${e.turnId}:${e.index}:${++serial}`, model: e.model }
      let admitted = await admit($, about)
      try {
        while (admitted.action === 'wait' && !next.signal.aborted) {
          if (e.agentId && !isTerminal) await liftCeiling($)
          await showHold($, admitted)
          const wasChecked = admitted.check && (await check($))
          admitted = await admit($, about, admitted, wasChecked ? 0 : POLL_S)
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

      // After a refusal the chunks are kept back, so that the request can be sent again once there is room.
      const [sentAt, refusalsBefore] = [Date.now(), service.refusals]
      const claimed = new Promise<Response>(resolve => service.claims.set(agent, resolve))
      const stream = next(capEffort(e, admitted))
      let kept: TurnStepChunk[] | undefined = []
      for await (const chunk of stream) {
        if (kept && chunk.kind === 'engine' && (!service.seesHeaders || service.refusals > refusalsBefore)) kept.push(chunk)
        else {
          if (kept?.length) yield* kept.splice(0)
          yield chunk
          if (chunk.kind !== 'engine') kept = undefined
        }
      }
      const result = await stream.result
      if (result.usage) service.seesHeaders ??= false
      const mayBeRefused = kept !== undefined && service.refusals > refusalsBefore && !next.signal.aborted
      const duration_s = Math.max(0, Date.now() - sentAt) / 1000
      const reporting = ownResponse($, claimed).then(response => {
        const refused = mayBeRefused && (!response || namesLimit(response))
        const continues = result.toolUses.length > 0
        return report($, { ...about, tokens: result.usage, duration_s, refused, continues, response: asTold(response) })
      })
      // The report goes while the tools run. Only a refusal has to wait for its answer.
      reports.set(agent, reporting)
      if (mayBeRefused && (await reporting)?.retry) {
        await tellPerson($, `The service refused a request, which will be sent again. It said: ${service.lastError}`)
        continue
      }
      yield* kept ?? []
      return result
    }
  }).catch(async function* ($, e, next) {
    if (isBudgeted && !next.called) return yield* stop($, e, UNENFORCED)
    return yield* next(e)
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
    if (told?.note && !isHeadless) $.ui.log(told.note)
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
    const answer = await call<CommandAnswer>($, 'command', { args, can_submit: !isHeadless })
    if (!answer) return { text: 'paced does not answer. Run `paced doctor`.', isTextDisplayOnly: true, exitCode: 1 }
    isBudgeted = answer.budgeted === true
    showStatus($, answer.status)
    const { task } = answer
    // A plugin's own prompt skips its `prompt.submit` hook, so the budget's protocol goes with the command.
    const protocol = task && (await tell($, 'prompt', { by_person: true }))?.context
    if (task) $.clock.after(0, () => void $.prompt.submit({ text: task, asUser: true }))
    // A command's text is not drawn until the turn ends, which under a hold is hours away.
    const logs = isTerminal && busy.has('main')
    if (logs) for (const row of answer.text.split('\n').filter(Boolean)) $.ui.log(row)
    return {
      ...(!logs && { text: answer.text, isTextDisplayOnly: true }),
      ...(protocol && { context: [protocol] }),
      exitCode: answer.failed ? 1 : 0,
    }
  })
}

async function* stop($: EngineInterface, e: TurnStepInput, text: string): AsyncGenerator<TurnStepChunk, TurnStepResult> {
  if (isHeadless && !ending) await say($, (ending = text))
  // Before the answer, or the run may print a result that claims success.
  if (isHeadless && !e.agentId && busy.size <= 1) await failRun($)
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
async function admit($: EngineInterface, about: object, last?: Admitted, wait_s = 0): Promise<Admitted> {
  const known = last && { known: last.reason, held_until_at: last.until_at, wait_s }
  const giveUpAt = last ? Math.min(Date.now() + OUTAGE_S * 1000, (last.until_at ?? Infinity) * 1000) : 0
  for (;;) {
    const admitted = await call<Admitted>($, 'admit', { ...about, ...known })
    if (admitted) return admitted
    if (Date.now() >= giveUpAt) return { action: isBudgeted ? 'stop' : 'go' }
    await $.process.run(['/bin/sleep', '1']) // unlike `$.clock.sleep`, this takes none of the hook's own time
  }
}

/** The smallest request there is, for its headers: they say which account this is, and where it stands. */
async function check($: EngineInterface) {
  const [sentAt, abort] = [Date.now(), new AbortController()]
  let response: Response | undefined
  service.onResponse = found => {
    response = found
    if (found.status === 429) abort.abort() // or Claude Code would try it three times
  }
  const request = { model: 'haiku', prompt: '.', maxTokens: 1, timeoutMs: CHECK_PATIENCE_MS }
  const result = await $.model.complete(request, { signal: abort.signal }).catch(() => undefined)
  service.onResponse = undefined
  if (result?.isAnswered || (result && 'status' in result && result.status)) service.seesHeaders ??= false
  const duration_s = Math.max(0, Date.now() - sentAt) / 1000
  return tell($, 'checked', { response: asTold(response), duration_s })
}

/** The event that ties a response to its agent can come just after the step's end, and never for an aborted step. */
function ownResponse($: EngineInterface, claimed: Promise<Response>) {
  if (!service.seesHeaders) return Promise.resolve(undefined)
  return Promise.race([claimed, new Promise<undefined>(resolve => $.clock.after(TELEMETRY_PATIENCE_MS, () => resolve(undefined)))])
}

function notePresence($: EngineInterface, everyMs = lastSaid ? 1000 : PRESENCE_EVERY_MS) {
  if (Math.abs(Date.now() - presentAt) < everyMs) return
  presentAt = Date.now()
  presence = tell($, 'present', {}).catch(() => undefined)
}

async function report($: EngineInterface, params: object) {
  const told = await tell($, 'report', params).catch(() => undefined)
  if (told?.note) await tellPerson($, told.note)
  return told
}

/** An agent's calls reach the daemon in order, because each waits here for its last report. */
function takeReport(agent: string) {
  const reporting = reports.get(agent)
  reports.delete(agent)
  return reporting
}

async function showHold($: EngineInterface, { text, question, choices, reason }: Admitted) {
  if (!text) return
  showStatus($, text)
  if (question && choices && !isAsking && reason !== lastAsked) void ask($, question, choices, reason ?? undefined)
  if (reason === lastSaid) return
  lastSaid = reason ?? undefined // before the await, or each held agent would say it
  await tellPerson($, text)
  if (!isHeadless && reason !== 'queue') void notify($, text).catch(() => undefined)
}

async function notify($: EngineInterface, text: string) {
  const sent = await Promise.resolve().then(() => $.ui.notify(text, { key: 'hold' })).catch(() => undefined)
  if (isTerminal && !sent?.isSent && sent?.reason !== 'disabled') await $.process.run(['/bin/sh', '-c', 'printf "\\a" >/dev/tty'])
}

async function resume($: EngineInterface) {
  lastSaid = lastAsked = undefined
  showStatus($, null)
  if (isHeadless) await say($, '[paced] Going on.')
}

/** Not awaited: the hold goes on being polled, and ends by itself if nobody answers before the reset. */
async function ask($: EngineInterface, question: string, choices: string[], reason?: string) {
  ;[isAsking, lastAsked] = [true, reason]
  const choice = await $.ui.ask(question, { options: choices, header: 'paced' }).catch(() => undefined)
  await call($, 'answer', { spend: choice === choices[1] })
  isAsking = false
}

async function tellPerson($: EngineInterface, text: string) {
  await (isHeadless ? say($, `[paced] ${text}`) : $.ui.log(text))
}

function showStatus($: EngineInterface, text?: string | null) {
  if ((text ?? undefined) !== lastStatus) $.ui.status((lastStatus = text ?? undefined))
}

async function tell($: EngineInterface, method: string, params: object) {
  const told = await call<Told>($, method, params)
  if (told && method !== 'end') {
    isBudgeted = told.budgeted === true
    isHeadless = told.headless === true
    showStatus($, told.status)
  }
  return told
}

/** Over the socket, else through the client, which answers from the state file. Undefined: neither works. */
async function call<T>($: EngineInterface, method: string, given: object): Promise<T | undefined> {
  const found = await link($)
  if (!found) return undefined
  const [session, usage] = await Promise.all([$.session.id(), $.session.usage()])
  if (session !== lastId) parent = lastId ?? parent // after `/clear` or `/branch`, it follows the last one
  lastId = session
  const traits = [
    'probe',
    ...(service.seesHeaders === false ? [] : ['check']),
    ...(service.seesHeaders ? ['headers'] : []),
    ...(isTerminal ? ['interrupt'] : []),
    ...(found.terminal ? ['terminal'] : []),
  ]
  const params = { env: found.env, session, usage, traits, parent, ...given }
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })
  const waitMs = 'wait_s' in given ? Number(given.wait_s) * 1000 : 0
  try {
    const init = { method: 'POST', socketPath: found.socket, body, timeoutMs: waitMs + SOCKET_PATIENCE_MS }
    const reply = JSON.parse((await $.http.fetch('http://paced/rpc', init)).text)
    if (reply.id !== null && reply.error?.code !== INVALID_PARAMS) return reply.result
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
    .then(out => settle($, JSON.parse(out) as Link))
    .catch(async () => {
      const [budget, pool] = [(await $.env.get('PACED_BUDGET')) ?? '', (await $.env.get('PACED_POOL')) ?? '']
      isBudgeted = !isOff(await $.env.get('PACED_OFF')) && (!/^\s*(off)?\s*$/i.test(budget) || pool.trim() !== '')
      isHeadless = !isTerminal && (await childEnv($)).CLAUDE_CODE_SESSION_ATTENDED !== '1'
      return undefined
    }))
}

/** Add what only the mod can find out about its own session. */
async function settle($: EngineInterface, found: Link) {
  if (await $.settings.read({ key: 'apiKeyHelper' }).then(each => typeof each === 'string', () => false)) found.env.ANTHROPIC_API_KEY = '1'
  // A session's own id is set only for its children, so this is the id of a session that started it.
  if (!found.env.CLAUDE_JOB_DIR) parent = await $.env.get('CLAUDE_CODE_SESSION_ID')
  // Claude Code's background service gives every session the variables of the command that first started it.
  const meant = found.has_strays ? Object.keys((await $.settings.read({ key: 'env' }).catch(() => undefined)) ?? {}) : []
  const isStray = (name: string) => found.has_strays && !meant.includes(name) && delete found.env[name]
  if (isStray('PACED_BUDGET')) await $.env.set('PACED_BUDGET', undefined)
  if (isStray('PACED_POOL')) await $.env.set('PACED_POOL', undefined)
  if (isStray('PACED_PRIORITY')) await $.env.set('PACED_PRIORITY', undefined)
  return found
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
