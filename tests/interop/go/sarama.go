package main

import (
	"context"
	"time"

	"github.com/Shopify/sarama"
)

func newConfig() *sarama.Config {
	config := sarama.NewConfig()
	// Long its default. It then commits with OffsetCommit 1, whatever the broker advertises.
	config.Version = sarama.V1_0_0_0
	return config
}

func produce(address, topic, codec string, records []record) {
	config := newConfig()
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Compression = map[string]sarama.CompressionCodec{
		"gzip":   sarama.CompressionGZIP,
		"snappy": sarama.CompressionSnappy,
		"lz4":    sarama.CompressionLZ4,
	}[codec]
	producer, err := sarama.NewSyncProducer([]string{address}, config)
	check(err)
	messages := make([]*sarama.ProducerMessage, len(records))
	for at, one := range records {
		value := sarama.StringEncoder(one.value)
		messages[at] = &sarama.ProducerMessage{Topic: topic, Partition: int32(one.partition), Value: value}
	}
	check(producer.SendMessages(messages))
	check(producer.Close())
}

type printer struct{}

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		record{int(message.Partition), string(message.Value)}.print()
	}
	return nil
}

func consume(running context.Context, address, topic, group, clientID string) {
	config := newConfig()
	config.ClientID = clientID
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	config.Consumer.Group.Heartbeat.Interval = 200 * time.Millisecond
	member, err := sarama.NewConsumerGroup([]string{address}, group, config)
	check(err)
	// Each call lasts for one generation.
	for running.Err() == nil {
		check(member.Consume(running, []string{topic}, printer{}))
	}
	check(member.Close())
}
