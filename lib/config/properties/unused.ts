/** Why a property that nothing has read is left unused. The first match counts. */
export const REASONS: readonly (readonly [RegExp, string])[] = [
  [/^(retries|message\.send\.max\.retries)$/, 'There is no retry count: records are retried until deliveryTimeoutMs.'],
  [/^(retry|reconnect)\.backoff\./, 'Backoff is automatic.'],
  [/^max\.block\.ms$/, 'No call blocks: deliveryTimeoutMs covers the wait for metadata.'],
  [/^(key|value)\.serializer$/, 'A Java class cannot run here. Set the serializers option.'],
  [/^compression\.(\w+\.)?level$/, 'A level applies only to gzip or zstd, when that is the codec.'],
  [
    /^partitioner_cb$/,
    "node-rdkafka's callback is not called, so keys may land elsewhere. Set the partitioner option.",
  ],
  [/^partitioner\.ignore\.keys$/, 'The partitioner that is named goes first.'],
  [/^client\.rack$/, 'A producer uses it only with partitioner.rack.aware=true.'],
  [/_cb$/, "node-rdkafka's callbacks are not called. For delivery reports, set the onBatches option."],
  [/^client\.dns\.lookup$/, "All of a host's addresses are tried."],
  [/^(schema\.registry|basic\.auth|bearer\.auth)\./, 'It is for a schema registry.'],
  [
    /^(group\.|session\.timeout|auto\.(offset|commit)|enable\.auto\.|fetch\.|max\.poll|heartbeat\.|queued\.|offset\.store\.)|\.deserializer$/,
    'It is for consumers.',
  ],
  [
    /^(partition\.assignment\.strategy|coordinator\.query\.interval\.ms|max\.partition\.fetch\.bytes|isolation\.level|enable\.partition\.eof|check\.crcs|consume\.callback\.max\.messages)$/,
    'It is for consumers.',
  ],
  [
    /^(debug|log_level|log\.(queue|thread\.name|connection\.close)|statistics\.interval\.ms|enabled_events)$/,
    "It is for librdkafka's own log and statistics.",
  ],
  [/^(plugin\.library\.paths|interceptors|interceptor\.classes|metric\.reporters)$/, 'Its plug-ins cannot run here.'],
  [/^enable\.gapless\.guarantee$/, 'A failed record is reported, and later ones are still sent.'],
  [
    /^(socket\.(timeout\.ms|blocking\.max\.ms|(send|receive)\.buffer\.bytes|keepalive\.enable|nagle\.disable|max\.fails)|(send|receive)\.buffer\.bytes|broker\.(address\.(ttl|family)|version\.fallback)|api\.version\.(request(\.timeout\.ms)?|fallback\.ms)|receive\.message\.max\.bytes)$/,
    'Connections manage themselves.',
  ],
  [
    /^(topic\.(blacklist|metadata\.(refresh\.(interval\.ms|fast\.(interval\.ms|cnt)|sparse)|propagation\.max\.ms))|metadata\.recovery\.(strategy|rebootstrap\.trigger\.ms))$/,
    'Metadata is fetched as it is needed.',
  ],
  [
    /^(queue\.buffering\.(max\.messages|backpressure\.threshold)|batch\.num\.messages|sticky\.partitioning\.linger\.ms|message\.copy\.max\.bytes|queuing\.strategy)$/,
    'Batches and queues size themselves, and are limited in bytes.',
  ],
  [
    /^(builtin\.features|enable\.(random\.seed|sasl\.oauthbearer\.unsecure\.jwt)|internal\.termination\.signal|delivery\.report\.only\.error|produce\.offset\.report|https\.ca\.(location|pem))$/,
    'It has no effect here.',
  ],
  [/^/, 'Millrace has no such setting.'],
]
