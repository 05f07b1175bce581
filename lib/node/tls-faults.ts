import { ProducerError } from '../api/errors.ts'
import { formatAddress } from '../config/addresses.ts'
import type { Address } from '../host.ts'

const NO_TLS_HERE = 'The port probably does not use TLS: remove the tls option, or use the port of an SSL listener.'

/** By a pattern on Node's error code: the remedy, and whether trying again could help. */
const FAULTS: readonly (readonly [RegExp, string, boolean])[] = [
  [
    /^UNABLE_TO_GET_ISSUER_CERT$/,
    "Its certificate leads to an intermediate authority that is trusted, but to no trusted root. Add the root's certificate to tls.ca.",
    false,
  ],
  [/^CERT_REVOKED/, 'Its certificate is on the revocation list. Have it reissued.', false],
  [
    /SELF_SIGNED|UNABLE_TO_VERIFY|UNABLE_TO_GET_ISSUER|CERT_UNTRUSTED|CERT_SIGNATURE/,
    "Its certificate is signed by an unknown authority. Give that authority's certificate in tls.ca.",
    false,
  ],
  [
    /ALTNAME/,
    'Its certificate is for another name. Connect by a name that the certificate lists, or have it reissued.',
    false,
  ],
  [
    /^CERT_HAS_EXPIRED|^CERT_NOT_YET_VALID/,
    "Its certificate is out of date, or an authority's above it is. Renew it, or check this machine's clock.",
    false,
  ],
  [
    /ALERT_(BAD_CERTIFICATE|CERTIFICATE_|UNKNOWN_CA|UNSUPPORTED_CERTIFICATE|HANDSHAKE_FAILURE)/,
    'It probably wants a client certificate that it trusts. Give one in tls.cert and tls.key.',
    false,
  ],
  [/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG|UNKNOWN_PROTOCOL|RECORD_LAYER/, NO_TLS_HERE, false],
]

/** Names the usual TLS mistakes. Under TLS 1.3, a refused client certificate shows only after the handshake. */
export function explainTlsFault(error: Error, address: Address, stage: 'handshake' | 'open'): Error {
  const { code = '', reason = error.message } = error as { code?: string; reason?: string }
  const known = FAULTS.find(([pattern]) => pattern.test(code))
  if (stage === 'open' && (known === undefined || known[1] === NO_TLS_HERE)) return error
  const [, remedy, retriable] = known ?? [null, code === 'ECONNRESET' ? NO_TLS_HERE : 'Check the tls option.', true]
  const broker = formatAddress(address)
  const message = `TLS with ${broker} failed: ${reason.trim().replace(/\.$/, '')}. ${remedy}`
  // The peer's certificate rides on some errors. It is no secret, but it swamps a log.
  const cause = Object.assign(new Error(error.message), { code })
  return new ProducerError('CONNECTION_FAILED', message, { retriable, broker, cause })
}
