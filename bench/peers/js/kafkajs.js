import kafkajs from 'kafkajs'
import { settings } from '../../drivers/driver.ts'
import { driveKafkaJs } from '../../drivers/kafkajs-program.ts'

if (settings.codec === 'lz4') {
  const { compressFrame } = (await import('lz4-napi')).default
  kafkajs.CompressionCodecs[kafkajs.CompressionTypes.LZ4] = () => ({ compress: ({ buffer }) => compressFrame(buffer) })
}

await driveKafkaJs(kafkajs)
