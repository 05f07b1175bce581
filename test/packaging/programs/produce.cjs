require('./workload.cjs')(require('millrace'))
