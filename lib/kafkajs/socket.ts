import type { Socket } from 'node:net'
import type { ConnectionOptions } from 'node:tls'
import type { ProducerOptions } from '../index.ts'
import { clearTimeout, setTimeout } from '../node/timers.ts'
import type { ISocketFactory, KafkaConfig } from './types.ts'

/** A `socketFactory` as Millrace's `connect`. Until `onConnect`, the socket is ours to time out and to destroy. */
export function toConnect(
  factory: ISocketFactory,
  ssl: KafkaConfig['ssl'],
  limitMs: number,
): ProducerOptions['connect'] {
  return ({ host, port }) =>
    new Promise<Socket>((resolve, reject) => {
      // A factory may call onConnect before it returns.
      const onConnect = (): void =>
        void Promise.resolve().then(() => {
          clearTimeout(timer)
          resolve(socket)
        })
      let timer: NodeJS.Timeout | undefined
      const socket = factory({ host, port, ssl: ssl as ConnectionOptions, onConnect })
      const fail = (error: Error): void => {
        clearTimeout(timer)
        reject(error)
      }
      socket.on('error', fail).once('close', () => fail(new Error('the socket closed before onConnect was called')))
      socket.unref?.()
      timer = setTimeout(() => socket.destroy(), limitMs).unref()
    })
}
