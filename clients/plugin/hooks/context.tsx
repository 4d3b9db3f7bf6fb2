// `/paced context [pane|band|off]`: what fills this session's context, in a pane or above the prompt.
// What it draws is in `$.state`, which outlives a reload and redraws its readers.
import type { EngineInterface, On } from 'claude-code'

import type { PacedCategory, PacedContext, PacedFill } from './context-state'
import { isOff } from './off'

const PANE = 'paced-context'
const CONTEXT = { plugin: 'paced', key: 'context' } as const
const HAS_BAND = { plugin: 'paced', key: 'hasContextBand' } as const
const WAITING: PacedContext = { state: 'waiting' }
const NOTICES = { waiting: 'waiting for a response', unavailable: 'breakdown unavailable' }
const MAX_BAR_COLUMNS = 60

// `/clear` empties `$.state` and a reload empties this module, so the choice of the band is kept in both.
let choseBand = false

export function registerContextView(on: On, hasBandAtStart: boolean) {
  choseBand = hasBandAtStart

  on('command.run', { command: 'paced', args: /^\s*context(\s|$)/ }, async ($, e) => {
    const view = e.args.trim().slice('context'.length).trim().toLowerCase()
    if (!['', 'pane', 'band', 'off'].includes(view)) return refusal('Usage: /paced context [pane|band|off]')
    if (!(await $.session.surfaces()).length) {
      return refusal('There is no screen to draw on. `paced context audit` prints the start-up context.')
    }
    const opensPane = view === 'pane' || (view === '' && !(await isPaneOpen($)))
    if (opensPane || view === 'band') await refresh($)
    if (view) await $.state.set(HAS_BAND, view === 'band')
    if (opensPane) await $.ui.open({ id: PANE, title: 'Context' })
    else await $.ui.close({ id: PANE })
    return {}
  })

  on('session.measure', { changed: 'context' }, async ($, e, next) => {
    if (await isShown($)) await refresh($)
    return next(e)
  })

  // A compaction empties the fill, and raises no measurement until the next response.
  on('session.compact', { trigger: ['manual', 'auto', 'plugin'] }, async ($, e, next) => {
    const result = await next(e)
    if (!e.agentId && result.messages && (await isShown($))) await $.state.set(CONTEXT, WAITING)
    return result
  })

  on('ui.render', { component: 'Pane', requestId: PANE }, async ($, e) => {
    const { Box, Text } = $.ui.resolve(e)
    const { value: context = WAITING } = await $.state.get(CONTEXT)
    if (context.state !== 'ready') return <Text dimColor>{notice(context)}</Text>
    const { fill, categories } = context
    const nameColumns = Math.max(...categories.map(category => category.name.length))
    return (
      <Box flexDirection="column">
        <Text bold>{headline(fill)}</Text>
        <Text>{bar(context, e.props.bodyColumns).map(part => <Text color={part.color}>{part.text}</Text>)}</Text>
        {ranked(categories).map(({ name, tokens, color, kind }) => (
          <Text dimColor={kind !== 'used'} wrap="truncate-end">
            <Text color={color}>{GLYPHS[kind]}</Text> {name.padEnd(nameColumns)} {short(tokens).padStart(6)}{' '}
            {kind === 'deferred' ? 'not sent' : `${((100 * tokens) / fill.window).toFixed(1)}%`.padStart(6)}
          </Text>
        ))}
        <Text dimColor>Categories are local estimates.</Text>
      </Box>
    )
  })

  on('ui.render', { component: 'AbovePrompt' }, async ($, e, next) => {
    if (!(await hasBand($)) || e.props.hasSurvey) return next(e)
    const { Box, Text } = $.ui.resolve(e)
    const { value: context = WAITING } = await $.state.get(CONTEXT)
    if (context.state !== 'ready') return <Text dimColor>{notice(context)}</Text>
    const used = ranked(context.categories).filter(({ kind }) => kind === 'used')
    return (
      <Box flexDirection="column">
        <Text wrap="truncate-end">{headline(context.fill)}</Text>
        <Text>{bar(context, e.props.bodyColumns).map(part => <Text color={part.color}>{part.text}</Text>)}</Text>
        <Text wrap="truncate-end">
          {used.map(({ name, tokens, color }) => (
            <Text>
              <Text color={color}>{GLYPHS.used}</Text> {name} {short(tokens)}{'  '}
            </Text>
          ))}
        </Text>
      </Box>
    )
  })
}

const GLYPHS: Record<PacedCategory['kind'], string> = { used: '█', free: '░', buffer: '▒', deferred: '·' }

/** What is in use first, the largest on top: a short terminal cuts the pane's last rows off. */
function ranked(categories: PacedCategory[]) {
  const kinds = Object.keys(GLYPHS)
  return [...categories].sort((a, b) => kinds.indexOf(a.kind) - kinds.indexOf(b.kind) || b.tokens - a.tokens)
}

const refusal = (text: string) => ({ text, isTextDisplayOnly: true as const, exitCode: 64 })

async function hasBand($: EngineInterface) {
  choseBand = (await $.state.get(HAS_BAND)).value ?? choseBand
  return choseBand && !isOff(await $.env.get('PACED_OFF'))
}

async function isShown($: EngineInterface) {
  return (await hasBand($)) || (await isPaneOpen($))
}

async function isPaneOpen($: EngineInterface) {
  return (await $.ui.panes()).some(pane => pane.id === PANE)
}

async function refresh($: EngineInterface) {
  await $.state.set(CONTEXT, await measure($).catch((): PacedContext => ({ state: 'unavailable' })))
}

async function measure($: EngineInterface): Promise<PacedContext> {
  const { tokens, window } = (await $.session.usage()).context
  if (tokens === undefined) return WAITING
  // A summary is worked out locally, where the full breakdown would call the API some thirty times.
  const usage = await $.session.usage({ breakdown: 'summary' }).catch(() => undefined)
  const breakdown = usage?.context.breakdown
  if (!breakdown?.categories.length) return { state: 'unavailable', fill: { tokens, window } }
  const compactsAt = breakdown.isAutoCompactEnabled ? breakdown.autoCompactThreshold : undefined
  return {
    state: 'ready',
    fill: { tokens, window: breakdown.rawMaxTokens, ...(compactsAt !== undefined && { compactsAt }) },
    categories: breakdown.categories.map(({ name, tokens, color, kind }) => ({ name, tokens, color, kind })),
  }
}

function notice(context: Exclude<PacedContext, { state: 'ready' }>) {
  const fill = context.state === 'unavailable' ? context.fill : undefined
  return `${fill ? headline(fill) : 'Context'}: ${NOTICES[context.state]}`
}

function headline({ tokens, window, compactsAt }: PacedFill) {
  const used = `Context ${short(tokens)} of ${short(window)} (${Math.round((100 * tokens) / window)}%)`
  return compactsAt === undefined ? used : `${used}, compacts at ${short(compactsAt)}`
}

/** The window as a row of cells. Rounding the running total keeps the row at its width. */
function bar({ categories }: { categories: PacedCategory[] }, bodyColumns: number) {
  const columns = Math.min(bodyColumns, MAX_BAR_COLUMNS)
  const parts = (['used', 'free', 'buffer'] as const).flatMap(kind => categories.filter(row => row.kind === kind))
  const total = parts.reduce((sum, part) => sum + part.tokens, 0) || 1
  let tokens = 0
  return parts.map(part => {
    const from = Math.round((columns * tokens) / total)
    tokens += part.tokens
    return { color: part.color, text: GLYPHS[part.kind].repeat(Math.round((columns * tokens) / total) - from) }
  })
}

function short(tokens: number) {
  if (tokens < 1000) return `${tokens}`
  return tokens < 999_950 ? `${+(tokens / 1e3).toFixed(1)}k` : `${+(tokens / 1e6).toFixed(1)}M`
}
