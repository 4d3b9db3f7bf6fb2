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
let openedAt = 0
let dialogAt = 0 // when a dialog was last open

export function noteTyping(host: Host, everyMs = hold.said ? HELD_EVERY_MS : EVERY_MS) {
  if (Math.abs(Date.now() - toldAt) < everyMs) return
  toldAt = Date.now()
  presence.telling = tell(host, 'present', {}).catch(() => undefined)
}

export function noteDialog(host: Host, isOpen: boolean) {
  if (isOpen === (dialogAt === Infinity)) return
  if (isOpen) return void ([openedAt, dialogAt] = [Date.now(), Infinity])
  dialogAt = Date.now()
  // An organisation that hides responses hides who decided too. A hook's answer would have come at once.
  if (!service.isHeard && dialogAt - openedAt > ANSWER_MS) noteDecision(host)
}

export function noteDecision(host: Host) {
  if (Date.now() - dialogAt < ANSWER_MS && !hold.isAsking) noteTyping(host, 0)
}
