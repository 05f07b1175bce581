// An `import` would fix the names that later importers of kafkajs get, before `register` has replaced one of them.
exports.loadKafkaJs = () => require('kafkajs')
