import { optionsFromProperties, Producer } from 'millrace'
import runWorkload from './workload.cjs'

runWorkload({ Producer, optionsFromProperties })
