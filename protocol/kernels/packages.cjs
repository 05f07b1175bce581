// These packages build tables when they load (lz4js takes 5 MiB), and most processes never need them. A `require`
// inside a function is the one form that is lazy, synchronous and still followed by the bundler.
exports.loadCrc32 = () => require('crc-32')
exports.loadCrc32c = () => require('crc-32/crc32c.js')
exports.loadLz4js = () => require('lz4js')
exports.loadSnappyjs = () => require('snappyjs')
