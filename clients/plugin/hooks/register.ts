import type { Register } from 'claude-code'

import { registerGate } from './gate'

export const register: Register = (on, options) => {
  registerGate(on)
}
