package main

import (
	"context"
	"time"

	"github.com/segmentio/kafka-go"
)

func produce(address, topic, codec string, records []record) {
	writer := kafka.Writer{
		Addr:         kafka.TCP(address),
		Topic:        topic,
		RequiredAcks: kafka.RequireAll,
		BatchTimeout: 10 * time.Millisecond,
		Balancer: kafka.BalancerFunc(func(message kafka.Message, _ ...int) int {
			return message.Partition
		}),
	}
	check(writer.Compression.UnmarshalText([]byte(codec)))
	messages := make([]kafka.Message, len(records))
	for at, one := range records {
		messages[at] = kafka.Message{Partition: one.partition, Value: []byte(one.value)}
	}
	check(writer.WriteMessages(context.Background(), messages...))
	check(writer.Close())
}

func consume(running context.Context, address, topic, group, clientID string) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers:           []string{address},
		Topic:             topic,
		GroupID:           group,
		Dialer:            &kafka.Dialer{ClientID: clientID},
		MaxWait:           500 * time.Millisecond,
		HeartbeatInterval: 200 * time.Millisecond,
		JoinGroupBackoff:  200 * time.Millisecond,
	})
	for {
		// This commits the record before it returns.
		message, err := reader.ReadMessage(running)
		if running.Err() != nil {
			break
		}
		check(err)
		record{message.Partition, string(message.Value)}.print()
	}
	check(reader.Close())
}
