// Drives kafkajs. test_other_languages.py describes the commands.
const { text } = require("node:stream/consumers");
const { CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

const CODECS = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };
const createPartitioner = Partitioners.DefaultPartitioner;

function connect(address, clientId) {
  // Its own logger would write warnings among the records.
  const logCreator = () => (entry) => console.error(entry.log);
  return new Kafka({ brokers: [address], clientId, logLevel: logLevel.WARN, logCreator });
}

async function readMessages() {
  const lines = (await text(process.stdin)).trim().split("\n");
  return lines
    .map((line) => line.split(" "))
    .map(([partition, value]) => ({ partition: Number(partition), value }));
}

async function produce(address, topic, codec) {
  const messages = await readMessages();
  const producer = connect(address).producer({ createPartitioner });
  await producer.connect();
  await producer.send({ topic, messages, compression: CODECS[codec] });
  await producer.disconnect();
}

async function transact(address, topic, transactionalId, outcome) {
  const messages = await readMessages();
  const producer = connect(address).producer({ transactionalId, createPartitioner });
  await producer.connect();
  const transaction = await producer.transaction();
  await transaction.send({ topic, messages });
  await (outcome === "commit" ? transaction.commit() : transaction.abort());
  await producer.disconnect();
}

async function consume(address, topic, groupId, clientId) {
  const settings = { groupId, heartbeatInterval: 200, maxWaitTimeInMs: 100 };
  const consumer = connect(address, clientId).consumer(settings);
  await consumer.connect();
  await consumer.subscribe({ topics: [topic], fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message }) => console.log(`${partition} ${message.value}`),
  });
  await text(process.stdin);
  await consumer.disconnect();
}

const [command, ...operands] = process.argv.slice(2);
({ produce, transact, consume })[command](...operands);
