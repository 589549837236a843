// Drives kafkajs. test_other_languages.py describes the commands.
const { text } = require("node:stream/consumers");
const { CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

const CODECS = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };

function connect(address, clientId) {
  // Its own logger would write warnings among the records.
  const logCreator = () => (entry) => console.error(entry.log);
  return new Kafka({ brokers: [address], clientId, logLevel: logLevel.WARN, logCreator });
}

async function produce(address, topic, codec) {
  const lines = (await text(process.stdin)).trim().split("\n");
  const messages = lines
    .map((line) => line.split(" "))
    .map(([partition, value]) => ({ partition: Number(partition), value }));
  const producer = connect(address).producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  await producer.send({ topic, messages, compression: CODECS[codec] });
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
({ produce, consume })[command](...operands);
