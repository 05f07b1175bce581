import { messageOf } from '../api/errors.ts'
import { ProducerError } from '../index.ts'

const FREE_SPACE = 'The disk is full. Free some space, or keep maxBytes below what the disk holds.'
const GRANT_ACCESS = 'Let this user read and write the folder.'
const NOT_A_FOLDER = 'A file is in the way: dir must name a folder.'

const REMEDIES: Readonly<Record<string, string>> = {
  ENOSPC: FREE_SPACE,
  EDQUOT: FREE_SPACE,
  EFBIG: "Lower segmentBytes, or raise the process's limit on a file's size.",
  EACCES: GRANT_ACCESS,
  EPERM: GRANT_ACCESS,
  EROFS: 'The file system is read-only. Choose a writable one.',
  EMFILE: "Raise the process's limit on open files.",
  EEXIST: NOT_A_FOLDER,
  ENOTDIR: NOT_A_FOLDER,
  ENOENT: 'Check the path, and that nothing else deletes files there.',
}

/** The system's name for a fault, such as `ENOENT`. */
export function codeOf(thrown: unknown): string | undefined {
  return (thrown as NodeJS.ErrnoException | null)?.code
}

export function isDiskFull(thrown: unknown): boolean {
  return REMEDIES[codeOf(thrown) ?? ''] === FREE_SPACE
}

/** For `catch`: a missing file gives `null`. */
export function ifMissing(thrown: unknown): null {
  if (codeOf(thrown) === 'ENOENT') return null
  throw thrown
}

/** `doing` completes "The spool could not …". An error that is already explained passes as it is. */
export function diskFault(doing: string, cause: unknown, details: Partial<ProducerError> = {}): ProducerError {
  // The name is compared because the producer may come from the package's other build.
  if ((cause as Error | null)?.name === 'ProducerError') return cause as ProducerError
  const remedy = REMEDIES[codeOf(cause) ?? ''] ?? "Check the disk and the system's log."
  const message = `The spool could not ${doing}: ${messageOf(cause)}. ${remedy}`
  return new ProducerError('SPOOL_FAILED', message, { retriable: true, cause, ...details })
}

export function newerFormat(path: string, version: number): ProducerError {
  const message = `${path} has spool format ${version}, which a newer Millrace wrote. Upgrade Millrace to open it.`
  return new ProducerError('SPOOL_FAILED', message)
}

export function spoolClosed(consequence: string): ProducerError {
  return new ProducerError('CLOSED', `The spool is closed. ${consequence}`)
}
