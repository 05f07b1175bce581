export type Goal = { atLeast: number } | { atMost: number } | { over: number } | { under: number }

export function meets(value: number, goal: Goal): boolean {
  if ('atLeast' in goal) return value >= goal.atLeast
  if ('atMost' in goal) return value <= goal.atMost
  return 'over' in goal ? value > goal.over : value < goal.under
}

export function describeGoal(goal: Goal): string {
  const [[kind, limit]] = Object.entries(goal)
  return `${kind.replace(/[A-Z]/, (letter) => ` ${letter.toLowerCase()}`)} ${Number(limit.toPrecision(3))}`
}
