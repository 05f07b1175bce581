const { mock } = require('node:test')

setTimeout(() => process.exit(1), 60_000).unref()
require('./scenario.cjs')((options) => mock.timers.enable(options))
