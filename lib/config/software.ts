/** How the producer names itself to brokers (KIP-511). */
export const SOFTWARE = { softwareName: 'millrace', softwareVersion: '0.1.0' }
