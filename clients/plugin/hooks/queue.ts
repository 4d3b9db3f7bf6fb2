// `/paced queue [TASK]` and `/paced report`. The command line does the work, in this session's folder and
// environment, because the daemon starts no job and must never hold a prompt.
import type { On } from 'claude-code'

const PATIENCE_MS = 60_000
const FENCE = '`'.repeat(12)
const ANY_TURN = { turnId: /./ } // a plugin may hook an event only once without a matcher

let isInTurn = false

export function registerQueue(on: On) {
  on('turn.start', ANY_TURN, ($, e, next) => {
    if (!e.agentId) isInTurn = true
    return next(e)
  })

  on('turn.complete', ANY_TURN, ($, e, next) => {
    if (!e.agentId) isInTurn = false
    return next(e)
  })

  on('command.run', { command: 'paced', args: /^\s*(queue|report)(\s|$)/ }, async ($, e) => {
    const argv = [`${$.plugin.root}/scripts/paced-client`, 'queue']
    const done = await $.process.run(argv, { stdin: e.args, env: { CLAUDECODE: '1' }, timeoutMs: PATIENCE_MS }).catch(() => undefined)
    const text = (done && `${done.stdout}${done.stderr}`.trim()) || 'paced does not answer. Run `paced doctor`.'
    const exitCode = done?.exitCode === 0 ? 0 : 1
    // A screen draws the text as Markdown, which would spoil the tables and make something of a job's output.
    const shown = (await $.session.surfaces()).length ? `\n${FENCE}\n${text}\n${FENCE}` : text
    if (!isInTurn) return { text: shown, isTextDisplayOnly: true, exitCode }
    // A command's text is not drawn until the turn ends, and a task is often queued in the middle of one.
    for (const row of text.split('\n').filter(Boolean)) $.ui.log(row)
    return { exitCode }
  })
}
