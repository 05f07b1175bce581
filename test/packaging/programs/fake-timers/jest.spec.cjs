// By default Jest also fakes nextTick, setImmediate, queueMicrotask and performance.
test('sends', () => require('./scenario.cjs')(jest.useFakeTimers), 60_000)
