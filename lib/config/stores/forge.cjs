// Each of these files adds itself to one shared object. The package's own entry would bring its TLS and X.509 too.
require('node-forge/lib/pbe')
require('node-forge/lib/md.all')
exports.forge = require('node-forge/lib/forge')
