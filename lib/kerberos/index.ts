export { type KerberosOptions, kerberos } from './gssapi.ts'
