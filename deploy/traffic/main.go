// Traffic writes the demo's orders and visits to Kafka until it is stopped: 35 days of history if the topics are
// empty, and then live trade. It creates the topics that compose.yaml needs.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"livecube/internal/demo"
)

const partitions = 6

func main() {
	if len(os.Args) != 2 || strings.HasPrefix(os.Args[1], "-") {
		log.Fatal("usage: traffic HOST:PORT,...")
	}
	if err := run(strings.Split(os.Args[1], ",")); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(brokers []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return err
	}
	defer client.Close()

	var orders int64
	for {
		if orders, err = prepare(ctx, kadm.NewClient(client)); err == nil {
			break
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		log.Print("waiting for Kafka: ", err)
		time.Sleep(time.Second)
	}

	market, err := demo.NewMarket(uint64(orders))
	if err != nil {
		return err
	}
	market.NumberAfter(int(orders))
	send := func(ctx context.Context, topic string, lines io.Reader) error {
		return produce(ctx, client, topic, lines)
	}
	if orders == 0 {
		if err := market.SendHistory(ctx, time.Now(), send); err != nil {
			return err
		}
	}
	fmt.Println("Trading live.")
	return market.SendLive(ctx, time.Now, send)
}

// prepare creates the topics, and returns how many records that of the orders has had.
func prepare(ctx context.Context, admin *kadm.Client) (orders int64, err error) {
	for _, topic := range []string{"orders", "visits", "rejects"} {
		if _, err := admin.CreateTopic(ctx, partitions, -1, nil, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return 0, err
		}
	}
	ends, err := admin.ListEndOffsets(ctx, "orders")
	ends.Each(func(end kadm.ListedOffset) { orders += end.Offset })
	return orders, errors.Join(err, ends.Error())
}

// produce writes each line under its shop's key.
func produce(ctx context.Context, client *kgo.Client, topic string, lines io.Reader) error {
	text, err := io.ReadAll(lines)
	if err != nil {
		return err
	}
	var records []*kgo.Record
	for line := range bytes.Lines(text) {
		var event struct {
			Shop string `json:"shop_id"`
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return err
		}
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(event.Shop), Value: bytes.TrimSpace(line)})
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}
