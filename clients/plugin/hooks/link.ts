// Finds the daemon. The client knows the socket, starts the daemon if need be, and picks out the variables that are sent.
import { type Host, runClient } from './host'
import { isOff } from './off'
import { session } from './session'

export type Link = {
  off: boolean
  socket: string
  env: Record<string, string>
  has_strays: boolean
  wantsFast?: boolean
  parent?: string // the session that started this one
}

const TYPED_LATELY_MS = 3_600_000
const LOOK_EVERY_MS = 30_000

let lookedAt = Date.now()
let linking: Promise<Link | undefined> | undefined

/** Undefined if paced is off or the client is broken. */
export async function link(host: Host) {
  const found = await (linking ??= hello(host))
  return found?.off ? undefined : found
}

/** A run may go on while its person keeps typing in the same terminal, so that is looked at again now and then. */
export async function lookAtTerminal(host: Host, { env }: Link) {
  const ageMs = Date.now() - 1000 * Number(env.PACED_TYPED_AT)
  if (!(ageMs > TYPED_LATELY_MS) || env.CLAUDE_JOB_DIR || Math.abs(Date.now() - lookedAt) < LOOK_EVERY_MS) return
  lookedAt = Date.now()
  env.PACED_TYPED_AT = (await runClient(host, 'typed').catch(() => '')) || env.PACED_TYPED_AT || ''
}

async function hello(host: Host) {
  const found = await runClient(host, 'hello').then(out => settle(host, JSON.parse(out))).catch(() => doWithout(host))
  await host.variables.mod.set(found?.env.CLAUDE_PID ?? '') // the classic hooks stand down
  return found
}

/** Add what only the mod can find out about its own session. */
async function settle(host: Host, found: Link) {
  if (typeof (await host.setting('apiKeyHelper')) === 'string') found.env.ANTHROPIC_API_KEY = '1'
  // Only a flag gives a headless run fast mode.
  found.wantsFast = (await host.setting('fastMode', session.isTerminal ? undefined : 'flag')) === true
  const isJob = found.env.CLAUDE_JOB_DIR && session.isTerminal // a `claude -p` inside one only inherits the variable
  // A session's own id is set only for its children, so this is the id of a session that started it.
  if (!isJob) found.parent = await host.variables.outerSession.get()
  if (!(isJob && found.has_strays)) return found
  // Claude Code's background service gives every session the variables of the command that first started it.
  const meant = Object.keys((await host.setting('env')) ?? {})
  for (const [name, unset] of Object.entries(host.unsetTerm)) {
    if (meant.includes(name)) continue
    delete found.env[name]
    if (name === 'PACED_OFF') found.off = false
    await unset()
  }
  return found
}

/** With no client, the mod has to see for itself whether there is a budget that it cannot enforce. */
async function doWithout(host: Host) {
  const { off, budget, pool } = host.variables
  const hasBudget = !/^\s*(off)?\s*$/i.test((await budget.get()) ?? '') || Boolean((await pool.get())?.trim())
  session.isBudgeted = hasBudget && !isOff(await off.get())
  session.isHeadless = !session.isTerminal && (await host.childEnv()).CLAUDE_CODE_SESSION_ATTENDED !== '1'
  return undefined
}
