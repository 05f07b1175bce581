import { cursor } from './admin.ts'
import { callJava } from './java.ts'

/** A group's offset for one partition as Kafka's own consumer fetches it, or null if it has none. */
export async function committedWithJava(
  brokers: readonly string[],
  groupId: string,
  topic: string,
  partition = 0,
): Promise<{ offset: number; metadata: string } | null> {
  let committed = null
  await callJava(['committed', brokers.join(), groupId, topic, String(partition)], (payload) => {
    const { int64, bytes } = cursor(payload)
    committed = { offset: int64(), metadata: String(bytes()) }
  })
  return committed
}

/** Has Kafka's own consumer join a group, of which it stays a member for five minutes. Needs Kafka 2.3. */
export async function joinWithJava(brokers: readonly string[], groupId: string, topic: string) {
  const member = { groupId, groupInstanceId: 'java', generationId: -1, memberId: '' }
  await callJava(['join', brokers.join(), groupId, topic, member.groupInstanceId], (payload) => {
    const { int32, bytes } = cursor(payload)
    Object.assign(member, { generationId: int32(), memberId: String(bytes()) })
  })
  return member
}
