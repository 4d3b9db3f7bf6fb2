// What the gate needs of Claude Code. The first versions with mods refuse a module that passes `$` to another
// file, so each hook in gate.ts hands on these calls in its place.
import type { EngineInterface as Engine } from 'claude-code'

type Variable = { get: () => Promise<string | undefined>; set: (value: string | undefined) => Promise<unknown> }

export type Host = {
  root: string
  id: Engine['session']['id']
  usage: () => ReturnType<Engine['session']['usage']>
  setting: (key: 'apiKeyHelper' | 'env' | 'fastMode' | 'hooks', source?: 'flag') => Promise<unknown>
  fetch: Engine['http']['fetch']
  run: Engine['process']['run']
  childEnv: () => Promise<Record<string, string>>
  complete: Engine['model']['complete']
  advise: (agent: string, text: string) => Promise<unknown> // for the next request that has not begun
  after: (ms: number, then: () => void) => void
  log: (text: string) => void
  status: (text: string | undefined) => void
  notify: Engine['ui']['notify']
  ask: (question: string, options: string[]) => Promise<unknown>
  variables: Record<'mod' | 'ceiling', Variable> & Record<'off' | 'budget' | 'pool' | 'outerSession', Pick<Variable, 'get'>>
  unsetTerm: Record<string, () => Promise<unknown>> // for each variable that sets the terms of one session
}

const CLIENT_PATIENCE_MS = 15_000

export async function runClient(host: Host, command: string, stdin = '', waitMs = 0) {
  const options = { stdin, env: await host.childEnv(), timeoutMs: waitMs + CLIENT_PATIENCE_MS }
  return (await host.run([`${host.root}/scripts/paced-client`, command], options)).stdout
}
