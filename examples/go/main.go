// Follows one livecube feed, and prints its rows as a line of JSON whenever they change.
//
//	go run ./examples/go nats://127.0.0.1:4222 livecube.changes.1.sales.today.shop:channel
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: go run ./examples/go NATS_URL SUBJECT")
	}
	log.Fatal(follow(os.Args[1], os.Args[2], func(rows []row) {
		line, _ := json.Marshal(rows) // they were JSON to begin with
		fmt.Printf("%s\n", line)
	}))
}
