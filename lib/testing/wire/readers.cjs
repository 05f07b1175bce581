// Other people's decoders, so that the cluster judges the producer's bytes independently. They build large tables
// when they load, so each is loaded on first use.
exports.loadChecksum = () => require('crc-32/crc32c.js')
exports.loadLz4 = () => require('lz4js')
exports.loadXxh32 = () => require('lz4js/xxh32.js')
exports.loadSnappy = () => require('snappyjs')
