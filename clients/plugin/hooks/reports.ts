// What goes to the daemon between two of an agent's requests: the report of one, and the question about the next.
//
// As a rule the report goes while the tools run, their results wait for its advice, and then the next step asks.
// A trip costs Claude Code several milliseconds, so far from every limit, where the daemon calls an agent calm, its
// report is kept for a moment. If the tools end by then, the report and the next question go in one trip.
import type { Admitted, Told } from './answers'
import { call, callInOrder, heed } from './daemon'
import type { Host } from './host'
import { session } from './session'
import { tellPerson } from './voice'

export type About = { agent: string; request: string; model: string }
type Report = { about: About; params: () => Promise<object> } // its ages are counted when it is sent
type Lane = {
  isCalm?: boolean
  kept?: Report
  sent?: Promise<unknown> // each call waits for this, so that an agent's calls arrive in order
  advice?: string | null
  ahead?: { about: About; admitted?: Admitted; at: number } // asked about, for a step that has not begun
}

const KEEP_MS = 100 // the longest that a report is kept, or an answer is good

const lanes = new Map<string, Lane>()
let sweepSetAt = 0
let serial = 0

const nextRequest = (agent: string, model: string): About => ({ agent, request: `${Date.now()}:${++serial}`, model })
const isFresh = (at: number) => Math.abs(Date.now() - at) < KEEP_MS

function laneOf(agent: string) {
  const lane = lanes.get(agent) ?? {}
  lanes.set(agent, lane)
  return lane
}

/** The answer, unless the report is kept. */
export async function report(host: Host, kept: Report, callsTools: boolean) {
  const lane = Object.assign(laneOf(kept.about.agent), { kept })
  if (!(callsTools && lane.isCalm && !session.isBudgeted)) return send(host, lane)
  sweepSoon(host)
  return undefined
}

/** What the model is to be told with its tools' results. */
export async function afterTools(host: Host, agent: string) {
  const lane = laneOf(agent)
  await send(host, lane, lane.kept && nextRequest(agent, lane.kept.about.model))
  const { advice } = lane
  lane.advice = undefined
  return advice
}

/** The next request's name and, if it has only just been asked about, the answer. Asking anew replaces an old ticket. */
export async function beforeStep(host: Host, agent: string, model: string) {
  const lane = laneOf(agent)
  void send(host, lane)
  const ahead = await inOrder(lane, async () => takeAhead(lane))
  return ahead?.about.model === model && isFresh(ahead.at) ? ahead : { about: nextRequest(agent, model), admitted: undefined }
}

/** The caller then withdraws the agent, and with it any ticket that was asked for ahead. */
export async function afterTurn(host: Host, agent: string) {
  await send(host, laneOf(agent))
  lanes.delete(agent)
}

export async function sendAll(host: Host) {
  await Promise.all([...lanes.values()].map(lane => send(host, lane)))
}

/** One timer serves every agent, since setting one is itself a call to Claude Code. */
function sweepSoon(host: Host) {
  if (isFresh(sweepSetAt)) return
  sweepSetAt = Date.now()
  host.after(KEEP_MS, () => sweep(host))
}

/** Send what is kept, and give back each ticket whose step has not come, as before a compaction. */
function sweep(host: Host) {
  sweepSetAt = 0
  for (const [agent, lane] of lanes) {
    void send(host, lane)
    void inOrder(lane, async () => {
      if (lane.ahead && isFresh(lane.ahead.at)) sweepSoon(host)
      else if (takeAhead(lane)) await call(host, 'withdraw', { agent })
    })
  }
}

/** Only in the lane's order, so that a ticket is either used or given back, and never both. */
function takeAhead(lane: Lane) {
  const { ahead } = lane
  lane.ahead = undefined
  return ahead
}

function send(host: Host, lane: Lane, question?: About) {
  const { kept } = lane
  lane.kept = undefined
  return inOrder(lane, async () => kept && exchange(host, lane, kept, question))
}

function inOrder<T>(lane: Lane, act: () => Promise<T>) {
  return (lane.sent = Promise.resolve(lane.sent).then(act).catch(() => undefined))
}

async function exchange(host: Host, lane: Lane, kept: Report, question?: About) {
  const calls: [string, object][] = [['report', { ...kept.about, ...(await kept.params()) }]]
  if (question) calls.push(['admit', question])
  const [told, admitted] = (await callInOrder(host, calls)) as [Told?, Admitted?]
  Object.assign(lane, { isCalm: told?.calm, advice: told?.context })
  if (question) {
    lane.ahead = { about: question, admitted, at: Date.now() }
    sweepSoon(host)
  }
  heed(host, told)
  if (told?.note) await tellPerson(host, told.note)
  return told
}
