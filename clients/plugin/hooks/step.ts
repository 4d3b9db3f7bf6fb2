// One model request: ask, wait, send, report and, after a refusal that a wait can cure, do it all again.
import type { TurnStepChunk, TurnStepInput, TurnStepResult } from 'claude-code'

import { type Admitted, EFFORTS } from './answers'
import { tell } from './daemon'
import { untilAdmitted } from './hold'
import type { Host } from './host'
import { link } from './link'
import { presence } from './presence'
import { beforeStep, report } from './reports'
import { namesLimit, type Response, service, told } from './service'
import { session } from './session'
import { stop, stopped } from './stop'
import { tellPerson } from './voice'

type Chunks = AsyncGenerator<TurnStepChunk, TurnStepResult>
type Send = (e: TurnStepInput) => AsyncIterable<TurnStepChunk, TurnStepResult> & { result: Promise<TurnStepResult> }

const TELEMETRY_PATIENCE_MS = 200

export async function* step(host: Host, e: TurnStepInput, send: Send, signal: AbortSignal): Chunks {
  if (!(await link(host)) && !session.isBudgeted) return yield* send(e)
  const agent = e.agentId ?? 'main'
  session.busy.add(agent)
  await presence.telling
  // No event tells of a rewind, nor in an organisation of a compaction. The conversation has then shrunk.
  if (e.messageCount < (session.lengths.get(agent) ?? 0)) await tell(host, 'start', { agent, compacted: true })
  session.lengths.set(agent, e.messageCount)
  for (;;) {
    const { about, admitted: first } = await beforeStep(host, agent, e.model)
    const admitted = yield* untilAdmitted(host, about, first, signal)
    if (signal.aborted) return yield* send(e)
    if (admitted.action === 'stop') return yield* stop(host, e, admitted.text)
    if (!e.agentId) stopped.why = undefined

    // After a refusal the chunks are kept back, so that the request can be sent again once there is room.
    const [sentAt, refusalsBefore, ownResponse] = [Date.now(), service.refusals, claimResponse(host, agent)]
    const stream = send(capEffort(e, admitted))
    let kept: TurnStepChunk[] | undefined = []
    for await (const chunk of stream) {
      if (kept && chunk.kind === 'engine' && (!service.seesHeaders || service.refusals > refusalsBefore)) kept.push(chunk)
      else {
        if (kept?.length) yield* kept.splice(0)
        yield chunk
        if (chunk.kind !== 'engine') kept = undefined
      }
    }
    const result = await stream.result
    if (result.usage) service.seesHeaders ??= false
    const levels = (await host.usage()).rateLimits.map(each => Math.floor(each.percentUsed))
    // Where an organisation hides every response from mods, a failure at a full window is all there is to go by.
    const seemsRefused = service.isHeard ? service.refusals > refusalsBefore : !result.usage && levels.includes(100)
    const mayBeRefused = kept !== undefined && seemsRefused && !signal.aborted
    const continues = result.toolUses.length > 0
    const params = async () => {
      const response = await ownResponse()
      const refused = mayBeRefused && (!response || namesLimit(response))
      const duration_s = Math.max(0, Date.now() - sentAt) / 1000
      return { tokens: result.usage, duration_s, refused, continues, response: told(response) }
    }
    const reporting = report(host, { about, levels, params }, continues)
    if (continues) await reporting // its advice has to be there before the next step begins
    if (mayBeRefused && (await reporting)?.retry) {
      const quote = service.lastError && ` It said: ${service.lastError}`
      await tellPerson(host, `The service refused a request, which will be sent again.${quote}`)
      continue
    }
    yield* kept ?? []
    return result
  }
}

function capEffort(e: TurnStepInput, { effort_cap: cap }: Admitted): TurnStepInput {
  return cap && typeof e.effort === 'string' && EFFORTS.indexOf(e.effort) > EFFORTS.indexOf(cap) ? { ...e, effort: cap } : e
}

/** The event that ties a response to its agent can come just after the step's end, and never for an aborted step. */
function claimResponse(host: Host, agent: string) {
  let response: Response | undefined
  const claimed = new Promise<Response>(resolve => service.claims.set(agent, found => resolve((response ??= found))))
  // Without that event, a response that was billed meanwhile is taken for this one: a sign of credits must not be lost.
  const paidBefore = service.lastPaid
  const paid = () => (service.lastPaid && service.lastPaid !== paidBefore ? { ...service.lastPaid, fast: service.wasFast } : undefined)
  const late = () => new Promise<Response | undefined>(resolve => host.after(TELEMETRY_PATIENCE_MS, () => resolve(paid())))
  return async () => response ?? (service.seesHeaders ? Promise.race([claimed, late()]) : undefined)
}
