// A NestJS service and its client, which import kafkajs themselves. Prints what the service got, and who sent it.
require('reflect-metadata')
const { Controller, Module } = require('@nestjs/common')
const { NestFactory } = require('@nestjs/core')
const { ClientKafka, EventPattern, MessagePattern, Transport } = require('@nestjs/microservices')
const { firstValueFrom } = require('rxjs')

const client = { brokers: process.env.BROKERS.split(','), logLevel: 0 }
const consumer = (groupId) => ({ groupId, maxWaitTimeInMs: 50 })
const event = Promise.withResolvers()

class Orders {
  placed(order) {
    event.resolve(order)
  }
  sum({ numbers }) {
    return numbers.reduce((one, other) => one + other)
  }
}
const decorate = (decorator, name) =>
  decorator(Orders.prototype, name, Object.getOwnPropertyDescriptor(Orders.prototype, name))
decorate(EventPattern('placed'), 'placed')
decorate(MessagePattern('sum'), 'sum')
Controller()(Orders)
class App {}
Module({ controllers: [Orders] })(App)

async function main() {
  const options = { client, consumer: consumer('service'), subscribe: { fromBeginning: true } }
  const service = await NestFactory.createMicroservice(App, { transport: Transport.KAFKA, options, logger: false })
  await service.listen()
  const caller = new ClientKafka({ ...options, consumer: consumer('caller'), send: { compression: 3 } })
  caller.subscribeToResponseOf('sum')
  await caller.connect()
  await firstValueFrom(caller.emit('placed', { key: 'o-17', value: { note: 'paid '.repeat(50) } }))
  const sum = await firstValueFrom(caller.send('sum', { numbers: [1, 2, 3] }))
  console.log(JSON.stringify({ sum, noteLength: (await event.promise).note.length }))
  await caller.close()
  await service.close()
}
main()
