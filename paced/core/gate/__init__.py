"""What may go: headroom, rules, the queue, holds, budgets and leases."""
