/** The size of the largest buffer that `action` asks Node for. */
export function largestAllocation(action: () => void): number {
  const { alloc, allocUnsafe, allocUnsafeSlow } = Buffer
  const originals = { alloc, allocUnsafe, allocUnsafeSlow }
  let largest = 0
  for (const [name, allocate] of Object.entries(originals)) {
    Buffer[name] = (size: number, ...rest: []) => {
      largest = Math.max(largest, size)
      return allocate(size, ...rest)
    }
  }
  try {
    action()
  } finally {
    Object.assign(Buffer, originals)
  }
  return largest
}
