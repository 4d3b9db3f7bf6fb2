// What the parts of the gate all know about this session.
export const session = {
  isTerminal: true, // a prompt or a command that is typed reaches the mod even in mid-turn
  isHeadless: false, // only the daemon decides this
  isBudgeted: false,
  busy: new Set<string>(), // agents that are in a turn
  tiers: new Map<string, string | null | undefined>(), // by agent, the budget's tier as it was last told
  lengths: new Map<string, number>(), // by agent, the messages in its last request
}
