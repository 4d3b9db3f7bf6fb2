// The messenger between a session and the daemon: it asks before each model request, reports after it, and
// carries out the answer. Every decision and nearly every sentence is the daemon's. This file has the hooks.
import type { EngineInterface, On } from 'claude-code'

import type { CommandAnswer } from './answers'
import { noteBusy, noteDispatched } from './children'
import { call, tell } from './daemon'
import { restoreCeiling } from './hold'
import { type Host, runClient } from './host'
import { link } from './link'
import { noteDecision, noteDialog, noteTyping } from './presence'
import { afterTurn, renewMeter, sendAll } from './reports'
import { session } from './session'
import { step } from './step'
import { failRun, stop, stopped } from './stop'
import { say, showStatus } from './voice'

const UNANSWERED = 'paced does not answer this plugin, so the session is not being paced. Run `paced doctor`.'

let closing: string | undefined // what a headless run says as it ends

export function registerGate(on: On) {
  on('session.start', async ($, e, next) => {
    const host = hostOf($)
    session.isTerminal = e.isInteractive
    if (await link(host)) {
      await $.command.register({ name: 'paced', description: 'Usage, holds, priority and budget', immediate: true })
      if (!(await tell(host, 'start', {}))) await (e.isInteractive ? $.ui.log(UNANSWERED) : say(host, `[paced] ${UNANSWERED}`))
    }
    return next(e)
  })

  on('classic.SessionStart', async ($, e, next) => {
    const host = hostOf($)
    if ((await host.childEnv()).CLAUDE_CODE_SESSION_ATTENDED === '0') return next(e)
    await noteBusy(host, 'hooks', true)
    try {
      return await next(e)
    } finally {
      void noteBusy(host, 'hooks', false)
    }
  })

  on('prompt.submit', async ($, e, next) => {
    const told = await tell(hostOf($), 'prompt', { origin: e.origin.kind })
    if (told?.note) $.ui.log(told.note)
    // A dropped prompt exits 0, so a headless run is refused at its request instead.
    if (told?.refusal && !session.isHeadless) return { drop: told.refusal }
    return next(e)
  })

  on('prompt.edit', ($, e, next) => {
    noteTyping(hostOf($))
    return next(e)
  })

  // A pattern, because naming an event that an older Claude Code lacks keeps the whole module from loading there.
  on('session.*', { status: /./ }, ($, e, next) => {
    if (next.is('session.state', e)) {
      noteDialog(hostOf($), e.waitingFor)
      void noteBusy(hostOf($), 'state', e.status !== 'idle')
    }
    return next(e)
  })

  on('telemetry.log', { to: 'collector', event: 'tool_decision', attributes: { source: /^user_/ } }, ($, e, next) => {
    noteDecision(hostOf($))
    return next(e)
  })

  on('turn.step', async function* ($, e, next) {
    return yield* step(hostOf($), e, request => next(request), next.signal)
  }).catch(async function* ($, e, next) {
    if (session.isBudgeted && !next.called) return yield* stop(hostOf($), e)
    return yield* next(e)
  })

  // While any other tool runs, the agents that it starts or waits for can spend much of a budget.
  on('tool.call', { tool: /^(?!(Read|Write|Edit|Glob|Grep)$)/ }, async ($, e, next) => {
    const result = await next(e)
    if (!session.isBudgeted) return result
    const [host, agent] = [hostOf($), e.agentId ?? 'main']
    if (e.tool === 'Bash') await noteDispatched(host, result)
    await renewMeter(host, agent)
    return result
  })

  // Claude Code's own countdown is not this task's budget, and would contradict the meter.
  on('prompt.attachment', { type: 'total_tokens_reminder' }, ($, e, next) => (session.isBudgeted ? { text: null } : next(e)))

  on('session.compact', async ($, e, next) => {
    const [result, agent] = [await next(e), e.agentId ?? 'main']
    if (!result.messages) return result
    session.lengths.delete(agent)
    // Between turns the classic hook tells the daemon, and the advice goes with the next prompt.
    if (session.busy.has(agent)) await tell(hostOf($), 'start', { agent, compacted: true })
    return result
  })

  on('turn.complete', async ($, e, next) => {
    const [host, agent, { busy }] = [hostOf($), e.agentId ?? 'main', session]
    await afterTurn(host, agent)
    busy.delete(agent)
    const told = await tell(host, 'withdraw', { agent, done: true })
    if (told?.note && !session.isHeadless) $.ui.log(told.note)
    else if (!e.agentId) closing = told?.note ?? undefined
    if (stopped.why && !busy.size) await failRun(host)
    if (!e.agentId && !busy.size) await restoreCeiling(host)
    if (told?.end_run) $.clock.after(0, () => void runClient(host, 'end').catch(() => undefined))
    return next(e)
  })

  on('session.end', async ($, e, next) => {
    const host = hostOf($)
    await sendAll(host)
    session.lengths.delete('main')
    if (closing && !stopped.why) await say(host, `[paced] ${closing}`)
    await call(host, 'end', { session: e.sessionId, cleared: e.reason === 'clear' })
    return next(e)
  })

  on('command.run', { command: 'paced' }, async ($, e, next) => {
    if (/^\s*context(\s|$)/.test(e.args)) return next(e)
    const host = hostOf($)
    const args = e.args.replace(/\p{Surrogate}/gu, '\ufffd') // half an emoji is not valid in the daemon's JSON
    const answer = await call<CommandAnswer>(host, 'command', { args, can_submit: !session.isHeadless })
    if (!answer) return { text: 'paced does not answer. Run `paced doctor`.', isTextDisplayOnly: true, exitCode: 1 }
    session.isBudgeted = answer.budgeted === true
    showStatus(host, answer.status)
    const { task } = answer
    if (task) {
      await tell(host, 'prompt', { by_person: true }) // a plugin's own prompt skips its `prompt.submit` hook
      $.clock.after(0, () => void $.prompt.submit({ text: task, asUser: true }))
    }
    // A command's text is not drawn until the turn ends, which under a hold is hours away.
    const logs = session.isTerminal && session.busy.has('main')
    if (logs) for (const row of answer.text.split('\n').filter(Boolean)) $.ui.log(row)
    return { ...(!logs && { text: answer.text, isTextDisplayOnly: true }), exitCode: answer.failed ? 1 : 0 }
  })
}

/** Each hook makes its own, because a wait is free, and is interrupted, only through that hook's `$`. */
function hostOf($: EngineInterface): Host {
  return {
    root: $.plugin.root,
    id: () => $.session.id(),
    usage: () => $.session.usage(),
    setting: (key, source) => $.settings.read({ key, source }).catch(() => undefined),
    fetch: (url, init) => $.http.fetch(url, init),
    run: (argv, options) => $.process.run(argv, options),
    childEnv: () => childEnv($),
    complete: (request, options) => $.model.complete(request, options),
    advise: (agent, text) => {
      const content = [{ type: 'text' as const, text: `<system-reminder>\n${text}\n</system-reminder>` }]
      return $.session.append({ ...(agent !== 'main' && { agentId: agent }), message: { type: 'user', content } })
    },
    after: (ms, then) => void $.clock.after(ms, then),
    log: text => void $.ui.log(text),
    status: text => void $.ui.status(text),
    notify: (text, options) => $.ui.notify(text, options),
    ask: (question, options) => $.ui.ask(question, { options, header: 'paced' }),
    variables: {
      off: { get: () => $.env.get('PACED_OFF') },
      outerSession: { get: () => $.env.get('CLAUDE_CODE_SESSION_ID') },
      mod: { get: () => $.env.get('PACED_MOD'), set: value => $.env.set('PACED_MOD', value) },
      budget: { get: () => $.env.get('PACED_BUDGET') },
      pool: { get: () => $.env.get('PACED_POOL') },
      ceiling: {
        get: () => $.env.get('CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS'),
        set: value => $.env.set('CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS', value),
      },
    },
    // Claude Code loads no module that computes a variable's name.
    unsetTerm: {
      PACED_OFF: () => $.env.set('PACED_OFF', undefined),
      PACED_RUN: () => $.env.set('PACED_RUN', undefined),
      PACED_PRIORITY: () => $.env.set('PACED_PRIORITY', undefined),
      PACED_RESERVE: () => $.env.set('PACED_RESERVE', undefined),
      PACED_BUDGET: () => $.env.set('PACED_BUDGET', undefined),
      PACED_POOL: () => $.env.set('PACED_POOL', undefined),
      PACED_MAX_WAIT: () => $.env.set('PACED_MAX_WAIT', undefined),
      PACED_AT_RESERVE: () => $.env.set('PACED_AT_RESERVE', undefined),
      PACED_PAUSE_PROMPT: () => $.env.set('PACED_PAUSE_PROMPT', undefined),
      PACED_CONSENT: () => $.env.set('PACED_CONSENT', undefined),
      PACED_RUN_BUDGET: () => $.env.set('PACED_RUN_BUDGET', undefined),
      PACED_UNTIL: () => $.env.set('PACED_UNTIL', undefined),
    },
  }
}

/** What a classic hook would be given. The first versions with mods have no `hookEnv`: blank what may be an outer session's. */
async function childEnv($: EngineInterface): Promise<Record<string, string>> {
  try {
    return await $.process.hookEnv()
  } catch {
    return { CLAUDE_PID: '', CLAUDE_CODE_SESSION_ATTENDED: '', CLAUDE_PROJECT_DIR: await $.session.cwd() }
  }
}
