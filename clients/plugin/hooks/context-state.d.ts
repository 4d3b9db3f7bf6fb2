export type PacedCategory = { name: string; tokens: number; color: string; kind: 'used' | 'free' | 'buffer' | 'deferred' }

export type PacedFill = { tokens: number; window: number; compactsAt?: number }

export type PacedContext =
  | { state: 'waiting' }
  | { state: 'unavailable'; fill?: PacedFill }
  | { state: 'ready'; fill: PacedFill; categories: PacedCategory[] }

declare module 'claude-code' {
  interface PluginState {
    paced: { context: PacedContext; hasContextBand: boolean }
  }
}
