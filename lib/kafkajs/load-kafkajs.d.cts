export function loadKafkaJs(): unknown
