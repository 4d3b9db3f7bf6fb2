import type { On } from 'claude-code'
import { expect, test } from 'claude-code/testing'

const PANE = {
  plugin: 'paced',
  surface: 'terminal',
  component: 'Pane',
  requestId: 'paced-context',
  props: {
    title: 'Context',
    isFocused: false,
    bodyColumns: 20,
    placement: 'dock',
    scroll: { offset: 0, bodyRows: 20 },
    view: {},
  },
} as const
const FILL = { tokens: 50_000, window: 200_000 }
const BREAKDOWN = {
  rawMaxTokens: 200_000,
  isAutoCompactEnabled: true,
  autoCompactThreshold: 167_000,
  categories: [
    { name: 'Messages', tokens: 50_000, color: 'claude', kind: 'used' },
    { name: 'MCP tools (deferred)', tokens: 900_000, color: 'inactive', kind: 'deferred' },
    { name: 'Free space', tokens: 150_000, color: 'inactive', kind: 'free' },
  ],
}
const RUN = { command: 'paced', origin: { kind: 'composer' }, presentation: { isFullscreen: true, columns: 120 } } as const

/** Stands for the engine, and returns the kinds of breakdown that it has been asked for. */
function engine(on: On, context: (breakdown?: string) => object, env: Record<string, string> = {}) {
  const asked: string[] = []
  let panes: object[] = []
  on('env.get', (_, e) => ({ value: env[e.name] }))
  on('session.surfaces', () => ({ value: ['terminal'] }))
  on('session.measure', (_, e) => ({ changed: e.changed }))
  on('ui.panes', () => ({ value: panes as never }))
  on('ui.open', (_, { id }) => ((panes = [{ id }]), { value: { isPlaced: true } }))
  on('ui.close', () => ((panes = []), { value: undefined }))
  on('session.usage', (_, e) => {
    if (e?.breakdown) asked.push(e.breakdown)
    return { value: { startedAt: 0, rateLimits: [], context: context(e?.breakdown) } as never }
  })
  return asked
}

test('the view is measured only while it is shown, and only when the fill has moved', async ($, on) => {
  const asked = engine(on, () => ({ ...FILL, breakdown: BREAKDOWN }))
  const measure = (unit: 'context' | 'cost') => $.session.measure({ context: FILL, rateLimits: [], changed: [unit] })

  await measure('context')
  expect(asked).toEqual([])
  for (const view of ['pane', 'band']) {
    expect((await $.command.run({ ...RUN, args: `context ${view}` })).text).toBe(undefined)
    await measure('cost')
    await measure('context')
    await $.command.run({ ...RUN, args: 'context off' })
    await measure('context')
    expect(asked.splice(0)).toEqual(['summary', 'summary'])
  }
})

for (const [off, readings] of [['0', 1], ['1', 0]] as const) {
  test(`with the option and PACED_OFF=${off}, the band is measured ${readings} times`, { options: { context_band: true } }, async ($, on) => {
    const asked = engine(on, () => ({ ...FILL, breakdown: BREAKDOWN }), { PACED_OFF: off })
    await $.session.measure({ context: FILL, rateLimits: [], changed: ['context'] })
    expect(asked.length).toBe(readings)
  })
}

test('the bar fits the pane, and leaves deferred tools out', async ($, on) => {
  engine(on, () => ({ ...FILL, breakdown: BREAKDOWN }))
  await $.command.run({ ...RUN, args: 'context' })
  const pane = await $.ui.mount(PANE)
  expect(await pane.find({ type: 'Text', text: /^█{5}░{15}$/ })).toBeDefined()
  expect(await pane.find({ type: 'Text', text: /\(deferred\) +900k not sent/ })).toBeDefined()
})

const STATES: [string, (breakdown?: string) => object][] = [
  ['Context 50k of 200k (25%), compacts at 167k', () => ({ ...FILL, breakdown: BREAKDOWN })],
  ['Context 50k of 200k (25%)', () => ({ ...FILL, breakdown: { ...BREAKDOWN, isAutoCompactEnabled: false } })],
  ['Context: waiting for a response', () => ({ window: 200_000, breakdown: BREAKDOWN })],
  ['Context 50k of 200k (25%): breakdown unavailable', () => FILL],
  ['Context: breakdown unavailable', () => { throw new Error('no session') }],
]
for (const [headline, context] of STATES) {
  test(`the pane can say "${headline}"`, async ($, on) => {
    engine(on, context)
    await $.command.run({ ...RUN, args: 'context pane' })
    expect((await (await $.ui.mount(PANE)).find({ type: 'Text' }))?.text).toBe(headline)
  })
}
