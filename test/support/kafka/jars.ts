import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { cached, isCached } from './cache.ts'
import { runProgram } from './processes.ts'
import { findProgram, program } from './programs.ts'
import { type KafkaVersion, kafkaAtLeast, kafkaVersion } from './versions.ts'

/** Flags that make a short-lived JVM start sooner and stay small. */
export const QUICK_JVM = ['-Xmx512m', '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-XX:-UsePerfData']

/** Whether `kafkaJars` can succeed. */
export function canGetJars(version: KafkaVersion): boolean {
  return isCached(`kafka/${version}`) || findProgram('mvn') !== undefined
}

/** The folder of a release's jars (broker, clients, tools), fetched from Maven Central at first use. */
export function kafkaJars(version: KafkaVersion = kafkaVersion): Promise<string> {
  return cached(`kafka/${version}`, async (folder) => {
    mkdirSync(folder)
    writeFileSync(join(folder, 'pom.xml'), pom(version))
    await runProgram(program('mvn'), ['-q', '-B', 'dependency:copy-dependencies', '-DoutputDirectory=.'], {
      cwd: folder,
    })
  })
}

function pom(version: KafkaVersion): string {
  const artifacts = kafkaAtLeast('2.8', version) ? ['kafka_2.13', 'kafka-tools'] : ['kafka_2.12']
  const dependencies = artifacts.map((artifact) => dependency('org.apache.kafka', artifact, version))
  // Older releases bring log4j 1. This one brings no logger at all.
  if (kafkaAtLeast('4.0', version)) dependencies.push(dependency('org.slf4j', 'slf4j-simple', '1.7.36'))
  return `<project><modelVersion>4.0.0</modelVersion>${coordinates('millrace', 'kafka-jars', version)}
<dependencies>${dependencies.join('\n')}</dependencies></project>\n`
}

function dependency(group: string, artifact: string, version: string): string {
  return `<dependency>${coordinates(group, artifact, version)}</dependency>`
}

function coordinates(group: string, artifact: string, version: string): string {
  return `<groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version>`
}
