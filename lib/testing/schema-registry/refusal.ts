/** An error as Confluent's API gives it. The first three digits of its code are the HTTP status. */
export class Refusal extends Error {
  readonly errorCode: number

  constructor(errorCode: number, message: string) {
    super(message)
    this.errorCode = errorCode
  }

  get status(): number {
    return Number(String(this.errorCode).slice(0, 3))
  }
}
