// What goes to the daemon between two of an agent's requests: the report of one, and the question about the next.
//
// As a rule a step ends with its report, whose advice the model reads with its tools' results, and the next step asks.
// A trip costs milliseconds. So where the daemon has called an agent calm, and no window has since moved to another
// whole point, its report is kept for a moment. If the next step begins by then, both go in one trip.
import type { Admitted, Told } from './answers'
import { callInOrder, heed, tell } from './daemon'
import type { Host } from './host'
import { session } from './session'
import { tellPerson } from './voice'

export type About = { agent: string; request: string; model: string }
type Report = {
  about: About
  levels: number[] // each window's whole points
  params: () => Promise<object> // its ages are counted when it is sent
}
type Lane = {
  calmAt?: number[] // the levels of the last report, if the answer was calm
  awaitsTools?: boolean
  kept?: Report
  sent?: Promise<unknown> // each call waits for this, so that an agent's calls arrive in order
}

const KEEP_MS = 100 // the longest that a report is kept

const lanes = new Map<string, Lane>()
let timerSetAt = 0
let serial = 0

function laneOf(agent: string) {
  const lane = lanes.get(agent) ?? {}
  lanes.set(agent, lane)
  return lane
}

/** The answer, unless the report is kept. */
export async function report(host: Host, kept: Report, callsTools: boolean) {
  const lane = Object.assign(laneOf(kept.about.agent), { kept, awaitsTools: callsTools })
  const isCalm = lane.calmAt?.join() === kept.levels.join()
  if (!(callsTools && isCalm && !session.isBudgeted)) return (await send(host, lane))?.told
  // One timer serves every agent, since setting one is itself a call to Claude Code.
  if (Math.abs(Date.now() - timerSetAt) < KEEP_MS) return undefined
  timerSetAt = Date.now()
  host.after(KEEP_MS, () => void sendAll(host))
  return undefined
}

/** The next request's name and, if it was asked about with a kept report, the answer. */
export async function beforeStep(host: Host, agent: string, model: string) {
  const about = { agent, request: `${Date.now()}:${++serial}`, model }
  const lane = Object.assign(laneOf(agent), { awaitsTools: false })
  return { about, admitted: (await send(host, lane, about))?.admitted }
}

/** A tool that ends while its reply is still streaming leaves the meter to that reply's report. */
export async function renewMeter(host: Host, agent: string) {
  const lane = lanes.get(agent)
  if (lane?.awaitsTools) await inOrder(lane, () => tell(host, 'meter', { agent, tier: session.tiers.get(agent) }))
}

export async function afterTurn(host: Host, agent: string) {
  await send(host, laneOf(agent))
  lanes.delete(agent)
  session.tiers.delete(agent)
  if (agent !== 'main') session.lengths.delete(agent) // the main thread is rewound between turns
}

export async function sendAll(host: Host) {
  timerSetAt = 0
  await Promise.all([...lanes.values()].map(lane => send(host, lane)))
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
  lane.calmAt = told?.calm ? kept.levels : undefined
  await heed(host, kept.about.agent, told)
  if (told?.note) await tellPerson(host, told.note)
  return { told, admitted }
}
