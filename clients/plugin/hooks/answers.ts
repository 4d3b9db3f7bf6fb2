// What the daemon answers the mod. paced/rpc/shapes.py is the authority.

export const EFFORTS = ['low', 'medium', 'high', 'xhigh', 'max'] as const
export type Effort = (typeof EFFORTS)[number]

export type Link = { off: boolean; socket: string; env: Record<string, string> }

export type Admitted = {
  action: 'go' | 'wait' | 'stop'
  reason?: string | null
  until_at?: number | null
  text?: string | null
  question?: string | null
  effort_cap?: Effort | null
}

export type Told = {
  retry: boolean
  refusal: string | null
  context: string | null
  status: string | null
  note: string | null
  end_run: boolean
  budgeted: boolean
}

export type CommandAnswer = { text: string; failed: boolean; task: string | null; status: string | null; budgeted: boolean }
