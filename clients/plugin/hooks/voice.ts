// Gets the daemon's sentences to the person, wherever they are.
import { type Host, runClient } from './host'
import { session } from './session'

let lastStatus: string | undefined

export async function tellPerson(host: Host, text: string) {
  await (session.isHeadless ? say(host, `[paced] ${text}`) : host.log(text))
}

/** On the stderr of a headless run. */
export async function say(host: Host, text: string) {
  host.log(text) // for a stream-json reader
  await runClient(host, 'say', text).catch(() => undefined)
}

export function showStatus(host: Host, text?: string | null) {
  if ((text ?? undefined) !== lastStatus) host.status((lastStatus = text ?? undefined))
}

export async function notify(host: Host, text: string) {
  const sent = await Promise.resolve().then(() => host.notify(text, { key: 'hold' })).catch(() => undefined)
  if (session.isTerminal && !sent?.isSent && sent?.reason !== 'disabled') await host.run(['/bin/sh', '-c', 'printf "\\a" >/dev/tty'])
}
