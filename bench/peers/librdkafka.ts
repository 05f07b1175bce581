import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { installed, npmInstall, run } from '../install.ts'
import type { NodeBinary } from '../node-binary.ts'

export const CONFLUENT_VERSION = '1.11.1'
/** The release whose source is inside that package. Debian's and conda-forge's builds are older. */
export const LIBRDKAFKA_VERSION = '2.16.0'

const PACKAGE = '@confluentinc/kafka-javascript'
const NODE_GYP = 'node-gyp@11'

/** Builds librdkafka once, for both the C driver and Confluent's addon. Gives the prefix of `include` and `lib`. */
export function buildLibrdkafka(): Promise<string> {
  return installed('librdkafka', [CONFLUENT_VERSION], async (dir) => {
    await npmInstall(dir, [`${PACKAGE}@${CONFLUENT_VERSION}`])
    const cwd = join(dir, 'node_modules', PACKAGE, 'deps', 'librdkafka')
    const unused = ['--disable-ssl', '--disable-gssapi', '--disable-curl', '--disable-debug-symbols']
    await run(['./configure', `--prefix=${dir}`, '--disable-lz4-ext', ...unused], { cwd })
    await run(['make', 'libs'], { cwd })
    await run(['make', 'install-subdirs'], { cwd })
  })
}

/** Installs Confluent's client and compiles its addon for one Node. Gives the folder that holds `node_modules`. */
export async function buildConfluent(node: NodeBinary): Promise<string> {
  const prefix = await buildLibrdkafka()
  return installed('confluent', [CONFLUENT_VERSION, prefix, node.abi], async (dir) => {
    await npmInstall(dir, [`${PACKAGE}@${CONFLUENT_VERSION}`, NODE_GYP])
    const nodePrefix = dirname(dirname(node.path))
    const hasHeaders = existsSync(join(nodePrefix, 'include', 'node', 'node.h'))
    const nodeGyp = join(dir, 'node_modules', 'node-gyp', 'bin', 'node-gyp.js')
    await run([node.path, nodeGyp, 'rebuild'], {
      cwd: join(dir, 'node_modules', PACKAGE),
      env: {
        // npm passes on its own setting, which outranks a flag and may name another Node's headers.
        npm_config_nodedir: hasHeaders ? nodePrefix : '',
        BUILD_LIBRDKAFKA: '0',
        CXXFLAGS: `-I${join(prefix, 'include', 'librdkafka')}`,
        // conda-forge's Node keeps the headers of libuv beside its own rather than among them.
        CPLUS_INCLUDE_PATH: join(nodePrefix, 'include'),
        LDFLAGS: `-L${join(prefix, 'lib')} -Wl,-rpath,${join(prefix, 'lib')}`,
      },
    })
  })
}
