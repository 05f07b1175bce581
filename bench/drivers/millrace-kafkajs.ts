import * as adapter from 'millrace/kafkajs'
import { driveKafkaJs } from './kafkajs-program.ts'

await driveKafkaJs(adapter as unknown as Parameters<typeof driveKafkaJs>[0])
