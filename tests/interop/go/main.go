// The command line of the two Go clients. Build it with either sarama.go or kafka_go.go.
// test_other_languages.py describes the commands.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
)

type record struct {
	partition int
	value     string
}

func (r record) print() {
	fmt.Println(r.partition, r.value)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func readRecords() (records []record) {
	for {
		var next record
		_, err := fmt.Scanln(&next.partition, &next.value)
		if err == io.EOF {
			return records
		}
		check(err)
		records = append(records, next)
	}
}

func untilInputEnds() context.Context {
	running, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, err := io.Copy(io.Discard, os.Stdin)
		check(err)
	}()
	return running
}

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 4 && args[0] == "produce":
		produce(args[1], args[2], args[3], readRecords())
	case len(args) == 5 && args[0] == "consume":
		consume(untilInputEnds(), args[1], args[2], args[3], args[4])
	default:
		log.Fatal("expected: produce ADDRESS TOPIC CODEC, or consume ADDRESS TOPIC GROUP CLIENT_ID")
	}
}
