// The two source files that are made by the build: the compiled kernels, and the code of a compression worker.
import { fingerprint, listFiles, ROOT, readText, replaceFile } from './files.mjs'

const THREAD_ENTRY = 'lib/node/compression-thread.ts'

export async function generateSources() {
  await generate(
    'protocol/kernels/wasm.generated.ts',
    'KERNELS_BASE64',
    compileKernels,
    listFiles('protocol/kernels/assembly'),
  )
  await generate('lib/node/compression-thread.generated.ts', 'THREAD_SOURCE', bundleThread, [
    THREAD_ENTRY,
    ...listFiles('protocol/kernels'),
    ...listFiles('protocol/codecs'),
  ])
}

async function generate(path, constantName, makeText, inputs) {
  const inputsFingerprint = fingerprint([...inputs, 'scripts/build/generated.mjs', 'package-lock.json'])
  const heading = `// Made by \`npm run build:kernels\`. Do not edit. Inputs: ${inputsFingerprint}\n`
  if (readText(path).startsWith(heading)) return
  replaceFile(path, `${heading}export const ${constantName}: string = ${JSON.stringify(await makeText())}\n`)
}

async function compileKernels() {
  const { main } = await import('assemblyscript/asc')
  let wasm
  const { error, stderr } = await main(
    [
      ['protocol/kernels/assembly/index.ts', '--baseDir', ROOT, '--outFile', 'kernels.wasm'],
      ['-O3', '--noAssert', '--enable', 'simd', '--runtime', 'stub'],
      // The loader makes the memory, since its size depends on the arena.
      ['--importMemory', '--zeroFilledMemory', '--noExportMemory'],
    ].flat(),
    {
      writeFile(_name, contents) {
        wasm = contents
      },
    },
  )
  if (error) throw new Error(`The kernels did not compile:\n${stderr}`)
  return Buffer.from(wasm).toString('base64')
}

async function bundleThread() {
  const { build } = await import('esbuild')
  const { outputFiles } = await build({
    absWorkingDir: ROOT,
    entryPoints: [THREAD_ENTRY],
    bundle: true,
    minify: true,
    platform: 'node',
    target: 'node20',
    // The entry exports nothing, so this is a valid script too, and free of the CommonJS shims that 'iife' adds.
    format: 'esm',
    write: false,
  })
  return outputFiles[0].text
}
