/** Choices from a seeded stream. */
export class Dice {
  readonly #random: () => number

  constructor(random: () => number) {
    this.#random = random
  }

  chance(probability: number): boolean {
    return this.#random() < probability
  }

  /** From `lowest` to `highest`, both included. */
  int(lowest: number, highest: number): number {
    return lowest + Math.floor(this.#random() * (highest - lowest + 1))
  }

  /** As `int`, with each order of magnitude as likely as the next. */
  scaled(lowest: number, highest: number): number {
    return Math.floor(lowest * ((highest + 1) / lowest) ** this.#random())
  }

  pick<const Choice>(choices: readonly Choice[]): Choice {
    return choices[this.int(0, choices.length - 1)]
  }

  /** `value` with this probability, and otherwise nothing, which leaves an option at its default. */
  maybe<const Value>(probability: number, value: Value): Value | undefined {
    return this.chance(probability) ? value : undefined
  }
}
