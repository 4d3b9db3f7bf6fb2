// Tells the daemon that a person is at this session: they have typed, or answered a dialog.
import { tell } from './daemon'
import { hold } from './hold'
import type { Host } from './host'
import { service } from './service'

const EVERY_MS = 15_000
const HELD_EVERY_MS = 1000
const ANSWER_MS = 1000 // a decision that comes this soon after a dialog is its answer

export const presence = { telling: undefined as Promise<unknown> | undefined } // the next request waits for it
let toldAt = 0
let dialog: { waitingFor: string; at: number } | undefined
let closedAt = 0

export function noteTyping(host: Host, everyMs = hold.said ? HELD_EVERY_MS : EVERY_MS) {
  if (Math.abs(Date.now() - toldAt) < everyMs) return
  toldAt = Date.now()
  presence.telling = tell(host, 'present', {}).catch(() => undefined)
}

export function noteDialog(host: Host, waitingFor?: string) {
  const closed = dialog
  if (waitingFor) return void (dialog ??= { waitingFor, at: Date.now() })
  if (!closed) return
  dialog = undefined
  closedAt = Date.now()
  // An organisation that hides responses hides who decided too. It was a person unless it may have been a hook.
  if (service.isHeard || hold.isAsking || closedAt - closed.at < ANSWER_MS) return
  presence.telling = host.setting('hooks').then(hooks => {
    if (!(closed.waitingFor === 'permission prompt' && Object(hooks).PermissionRequest)) return tell(host, 'present', {})
  }).catch(() => undefined)
}

export function noteDecision(host: Host) {
  if ((dialog || Date.now() - closedAt < ANSWER_MS) && !hold.isAsking) noteTyping(host, 0)
}
