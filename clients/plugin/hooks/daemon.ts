// Calls the daemon: over the socket, else through the client, which answers from the state file.
import type { Told } from './answers'
import { type Host, runClient } from './host'
import { type Link, link, lookAtTerminal } from './link'
import { service } from './service'
import { session } from './session'
import { showStatus } from './voice'

type Call = [method: string, params: object]
type Reply = { id: number | null; result?: unknown; error?: { code: number } }

const SOCKET_PATIENCE_MS = 1000
const INVALID_PARAMS = -32602 // from a daemon of another version, which the client may be able to replace

let lastId: string | undefined
let earlierId: string | undefined // after `/clear` or `/branch`, the session follows this one

/** Undefined: neither way works. */
export async function call<T>(host: Host, method: string, params: object, wait_s = 0) {
  return (await callInOrder(host, [[method, params]], wait_s))[0] as T | undefined
}

export async function tell(host: Host, method: string, params: { agent?: string; [name: string]: unknown }) {
  return heed(host, params.agent ?? 'main', await call<Told>(host, method, params))
}

/** All advice takes this one way, so that the model reads the newest last. */
export async function heed(host: Host, agent: string, told?: Told) {
  if (!told) return undefined
  session.isBudgeted = told.budgeted === true
  session.isHeadless = told.headless === true
  showStatus(host, told.status)
  if (told.context) {
    session.tiers.set(agent, told.tier)
    await host.advise(agent, told.context).catch(() => undefined) // the agent may have ended
  }
  return told
}

/** Several calls in one trip, which costs Claude Code little more than one. */
export async function callInOrder(host: Host, calls: Call[], wait_s = 0): Promise<unknown[]> {
  const found = await link(host)
  if (!found) return []
  const caller = await describeCaller(host, found)
  const requests = calls.map(([method, params], at) => ({ jsonrpc: '2.0', id: at + 1, method, params: { ...caller, ...params } }))
  const replies = await overSocket(host, found.socket, requests, wait_s * 1000)
  const results = []
  for (const request of requests) {
    const reply = replies.find(each => each.id === request.id && each.error?.code !== INVALID_PARAMS)
    results.push((reply ?? (await throughClient(host, request, wait_s * 1000)))?.result)
  }
  return results
}

async function describeCaller(host: Host, found: Link) {
  const [id, usage] = await Promise.all([host.id(), host.usage(), lookAtTerminal(host, found)])
  if (id !== lastId) [earlierId, lastId] = [lastId, id]
  const traits = [
    'probe',
    ...(service.seesHeaders === false ? [] : ['check']),
    ...(service.seesHeaders ? ['headers'] : []),
    ...(session.isTerminal ? ['interrupt'] : []),
    ...(found.wantsFast ? ['fast'] : []),
  ]
  return { env: found.env, session: id, usage, traits, parent: earlierId ?? found.parent }
}

async function overSocket(host: Host, socketPath: string, requests: object[], waitMs: number): Promise<Reply[]> {
  const body = JSON.stringify(requests.length > 1 ? requests : requests[0])
  try {
    const response = await host.fetch('http://paced/rpc', { method: 'POST', socketPath, body, timeoutMs: waitMs + SOCKET_PATIENCE_MS })
    return [JSON.parse(response.text)].flat()
  } catch {
    return []
  }
}

async function throughClient(host: Host, request: object, waitMs: number): Promise<Reply | undefined> {
  try {
    return JSON.parse(await runClient(host, 'call', JSON.stringify(request), waitMs))
  } catch {
    return undefined
  }
}
