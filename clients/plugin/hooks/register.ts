import type { Register } from 'claude-code'

import { registerCheckpoint } from './checkpoint'
import { registerContextView } from './context'
import { registerGate } from './gate'
import { registerQueue } from './queue'
import { registerService } from './service'

export const register: Register = (on, options) => {
  registerQueue(on)
  registerService(on)
  registerGate(on)
  registerContextView(on, options.context_band === true)
  if (options.settings_checkpoint === true) registerCheckpoint(on)
}
