// What the daemon answers the mod. `python docs/make_api.py` writes this from the method table.

export const EFFORTS = ['low', 'medium', 'high', 'xhigh', 'max'] as const
export const OUTAGE_S = 60

export type Told = {
  retry?: boolean
  refusal?: string | null
  context?: string | null
  tier?: 'CRITICAL' | 'HIGH' | 'LOW' | 'MEDIUM' | null
  status?: string | null
  note?: string | null
  end_run?: boolean
  budgeted?: boolean
  headless?: boolean
  calm?: boolean
}

export type Admitted = {
  action: 'go' | 'stop' | 'wait'
  reason?: 'budget' | 'limit' | 'manual' | 'no_meter' | 'no_pool' | 'pace' | 'queue' | 'reserve' | 'retry' | 'uncovered' | null
  until_at?: number | null
  text?: string | null
  question?: string | null
  choices?: string[]
  check?: boolean
  effort_cap?: 'high' | 'low' | 'max' | 'medium' | 'xhigh' | null
}

export type CommandAnswer = {
  failed?: boolean
  task?: string | null
  status?: string | null
  budgeted?: boolean
  text: string
  warning?: string | null
}
