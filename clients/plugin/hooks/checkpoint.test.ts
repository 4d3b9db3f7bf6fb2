import type { On } from 'claude-code'
import { expect, test } from 'claude-code/testing'

const ON = { options: { settings_checkpoint: true } }
const LINKS: Record<string, string> = { '/home/u/.claude/settings.json': '/home/u/dotfiles/claude.json', '/alias': '/repo/tree' }

/** Stands for the engine: a session in a worktree, which has moved into a subfolder. */
function engine(on: On, { env = {} as Record<string, string>, isMac = false, decision = 'allow' } = {}) {
  on('tool.check', () => ({ decision: decision as 'allow' }))
  on('env.get', (_, e) => ({ value: { HOME: '/home/u', ...env }[e.name] }))
  on('session.root', () => ({ value: '/repo/tree' }))
  on('session.cwd', () => ({ value: '/repo/tree/src' }))
  on('session.repo', () => ({ value: { root: '/repo', remote: null, internal: false, name: null } }))
  on('fs.exists', () => ({ value: isMac }))
  on('fs.stat', (_, e) => ({ value: { kind: 'file', size: 0, mtimeMs: 0, isLink: true, realPath: LINKS[e.path] } }))
}

const write = (file_path: string) => ({ tool: 'Write', input: { file_path, content: '' } })

test('it asks about each file that Claude Code reads, however the path is spelt', ON, async ($, on) => {
  engine(on)
  for (const path of [
    '/home/u/.claude/settings.json',
    '~/.claude/settings.json',
    '/home/u/dotfiles/claude.json',
    '/repo/tree/.claude/settings.json',
    '/repo/tree//./.claude/settings.local.json',
    '../.claude/settings.json',
    '.claude/settings.json',
    '/alias/.claude/settings.json',
    '/repo/.claude/settings.local.json',
    '/etc/claude-code/managed-settings.json',
    '/etc/claude-code/managed-settings.d/10-team.json',
  ]) {
    expect([path, (await $.tool.check(write(path))).decision]).toEqual([path, 'ask'])
  }
})

test('it leaves look-alikes and reads alone', ON, async ($, on) => {
  engine(on)
  for (const path of [
    '/repo/tree/tests/fixtures/.claude/settings.json',
    '/repo/tree/.vscode/settings.json',
    '/repo/tree/.claude/settings.json.example',
    '/repo/tree/.claude/Settings.json',
    '/repo/tree/managed-settings.json',
    '/repo/.claude/settings.json',
    '/home/u/.claude/settings.local.json',
    '/etc/claude-code/managed-settings.d/notes.txt',
    '/etc/claude-code/managed-settings.d/old/10-team.json',
  ]) {
    expect([path, (await $.tool.check(write(path))).decision]).toEqual([path, 'allow'])
  }
  const read = await $.tool.check({ tool: 'Read', input: { file_path: '/repo/tree/.claude/settings.json' } })
  expect(read.decision).toBe('allow')
})

test('another config directory takes the place of ~/.claude', ON, async ($, on) => {
  engine(on, { env: { CLAUDE_CONFIG_DIR: '/home/u/work/' } })
  expect((await $.tool.check(write('/home/u/work/settings.json'))).decision).toBe('ask')
  expect((await $.tool.check(write('/home/u/.claude/settings.json'))).decision).toBe('allow')
})

test('macOS has its own managed folder, and ignores case', ON, async ($, on) => {
  engine(on, { isMac: true })
  const managed = '/Library/Application Support/ClaudeCode/managed-settings.json'
  expect((await $.tool.check(write(managed))).decision).toBe('ask')
  expect((await $.tool.check(write('/repo/tree/.Claude/Settings.json'))).decision).toBe('ask')
})

test('it never softens a denial', ON, async ($, on) => {
  engine(on, { decision: 'deny' })
  expect((await $.tool.check(write('/repo/tree/.claude/settings.json'))).decision).toBe('deny')
})

test('PACED_OFF turns it off', ON, async ($, on) => {
  engine(on, { env: { PACED_OFF: '1' } })
  expect((await $.tool.check(write('/repo/tree/.claude/settings.json'))).decision).toBe('allow')
})

test('it is off by default', async ($, on) => {
  engine(on)
  expect((await $.tool.check(write('/repo/tree/.claude/settings.json'))).decision).toBe('allow')
})
