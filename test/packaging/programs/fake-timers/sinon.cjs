const { install } = require('@sinonjs/fake-timers')

setTimeout(() => process.exit(1), 60_000).unref()
// Node's own sockets stop when the real process's nextTick is faked.
require('./scenario.cjs')((options) => install({ ...options, toNotFake: ['nextTick'] }))
