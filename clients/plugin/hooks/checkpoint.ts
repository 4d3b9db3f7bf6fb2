// The settings checkpoint: ask before a file-editing tool writes a settings file that Claude Code reads.
import type { EngineInterface, On } from 'claude-code'

import { isOff } from './off'

export function registerCheckpoint(on: On) {
  on('tool.check', { tool: /^(Write|Edit|MultiEdit|NotebookEdit)$/ }, async ($, e, next) => {
    const verdict = await next(e)
    if (verdict.decision === 'deny' || isOff(await $.env.get('PACED_OFF'))) return verdict
    const input = e.input as { file_path?: unknown; notebook_path?: unknown }
    const path = input.file_path ?? input.notebook_path
    if (typeof path !== 'string' || !(await isSettingsFile($, path))) return verdict
    return { decision: 'ask', reason: 'paced: this is a Claude Code settings file, and the settings checkpoint is on.' }
  })
}

async function isSettingsFile($: EngineInterface, path: string) {
  const home = (await $.env.get('HOME')) ?? ''
  const [root, cwd, repo] = [await $.session.root(), await $.session.cwd(), await $.session.repo()]
  const isMac = await $.fs.exists('/System/Library/CoreServices')
  const managed = isMac ? '/Library/Application Support/ClaudeCode' : '/etc/claude-code'
  const files = [
    `${(await $.env.get('CLAUDE_CONFIG_DIR')) || `${home}/.claude`}/settings.json`,
    ...[root, cwd].flatMap(folder => [`${folder}/.claude/settings.json`, `${folder}/.claude/settings.local.json`]),
    ...(repo ? [`${repo.root}/.claude/settings.local.json`] : []), // a worktree shares its main checkout's
    `${managed}/managed-settings.json`,
  ]
  const identity = async (name: string) => {
    const absolute = name.startsWith('/') ? name : name.startsWith('~/') ? home + name.slice(1) : `${cwd}/${name}`
    const real = await resolve($, absolute)
    return isMac ? real.toLowerCase() : real // macOS ignores case unless a volume was made otherwise
  }

  const target = await identity(path)
  if ((await Promise.all(files.map(identity))).includes(target)) return true
  const dropIns = `${await identity(`${managed}/managed-settings.d`)}/`
  return target.startsWith(dropIns) && /^[^./][^/]*\.json$/.test(target.slice(dropIns.length))
}

/** Where an absolute path leads, through links and `..`, whether or not its end exists yet. */
async function resolve($: EngineInterface, path: string): Promise<string> {
  if (!path) return ''
  const found = await $.fs.stat(path, { resolve: true }).catch(() => undefined)
  if (found?.realPath) return found.realPath.replace(/\/$/, '')
  const slash = path.lastIndexOf('/')
  const [folder, name] = [await resolve($, path.slice(0, slash)), path.slice(slash + 1)]
  if (name === '..') return folder.slice(0, Math.max(0, folder.lastIndexOf('/')))
  return name === '' || name === '.' ? folder : `${folder}/${name}`
}
