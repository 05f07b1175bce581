import { type OnReadOpts, Socket, type SocketConstructorOpts } from 'node:net'

/**
 * A server cannot ask for `onread`, without which each read allocates; so the handle of a connection that was accepted
 * with `pauseOnConnect` moves to a socket that does.
 */
export function adopt(accepted: Socket, onread: OnReadOpts, options: SocketConstructorOpts = {}): Socket {
  const handle = (accepted as unknown as { _handle: unknown })._handle
  const socket = new Socket({ ...options, handle, onread } as SocketConstructorOpts)
  socket.setNoDelay(true)
  socket.on('error', () => socket.destroy())
  return socket.resume()
}
