// Ends a turn that may not go on. A stop never looks like success.
import type { TurnStepChunk, TurnStepInput, TurnStepResult } from 'claude-code'

import type { Host } from './host'
import { session } from './session'
import { say } from './voice'

const UNENFORCED = '[paced] Stopped: the budget cannot be enforced, because paced does not answer. Run `paced doctor`.'

export const stopped = { why: undefined as string | undefined } // set only in a headless run

export async function* stop(host: Host, e: TurnStepInput, why?: string | null): AsyncGenerator<TurnStepChunk, TurnStepResult> {
  const text = why ?? UNENFORCED
  if (session.isHeadless && !stopped.why) await say(host, (stopped.why = text))
  // Before the answer, or the run may print a result that claims success.
  if (session.isHeadless && !e.agentId && session.busy.size <= 1) await failRun(host)
  yield { kind: 'text', index: 0, text }
  yield { kind: 'stop', stopReason: 'end_turn', usage: null }
  return { turnId: e.turnId, index: e.index, answer: text, toolUses: [], stopReason: 'end_turn', usage: null }
}

/** Left to finish, a stopped `claude -p` exits 0 and claims success. Not by the client, which may be what is broken. */
export async function failRun(host: Host) {
  const argv = ['/bin/sh', '-c', 'kill -TERM "${CLAUDE_PID:-$PPID}" && sleep 5']
  await host.run(argv, { env: await host.childEnv() }).catch(() => undefined)
}
