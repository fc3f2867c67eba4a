package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
)

const (
	connections = 256
	// A timer may fire this late on an idle machine. That much is not the server's doing; any more is charged.
	timerGrain = 1200 * time.Microsecond
	// A server that is this far behind the schedule will not recover.
	hopeless = 10 * time.Second
)

// nthQuery is the dashboard mix as a sequence, the same for livecube and its peers.
func (g *generator) nthQuery(n int) (q question, shop int) {
	return dashboardMix[n%len(dashboardMix)], 1 + g.shopLaw.draw(g.dice(forQuery, n))
}

// requests renders the mix ahead of time, down to the HTTP.
func (b *bench) requests(count int) ([][]byte, error) {
	all := make([][]byte, count)
	for n := range all {
		q, shop := b.nthQuery(n)
		body, err := json.Marshal(q.of(b.workload, shop))
		if err != nil {
			return nil, err
		}
		all[n] = fmt.Appendf(nil, "POST /v1/query HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", b.server.address, len(body), body)
	}
	return all, nil
}

// caller is a keep-alive connection with one request at a time.
type caller struct {
	net.Conn
	asked chan call
}

type call struct {
	n     int
	since time.Time
}

// listen times the replies without decoding them, until asked closes.
func (c *caller) listen(took latencies, idle chan<- *caller) error {
	replies := bufio.NewReaderSize(c, 16<<10)
	for {
		_, err := replies.Peek(1) // waiting here saves a wake-up for each request
		call, open := <-c.asked
		if !open || err != nil {
			if !open {
				err = nil
			}
			return err
		}
		reply, err := http.ReadResponse(replies, nil)
		if err != nil {
			return err
		}
		if reply.StatusCode != http.StatusOK {
			body, _ := io.ReadAll(reply.Body)
			return fmt.Errorf("a query got %s: %s", reply.Status, body)
		}
		if err := reply.Body.Close(); err != nil { // reads to its end
			return err
		}
		took[call.n] = time.Since(call.since)
		idle <- c
	}
}

// askOnSchedule sends requests at a rate, whether or not replies come. Each is timed from when it was
// due, so queueing counts. It returns fewer latencies than requests if the server fell hopelessly behind.
func askOnSchedule(ctx context.Context, address string, requests [][]byte, rate int) (latencies, error) {
	took, idle := make(latencies, len(requests)), make(chan *caller, connections)
	group, ctx := errgroup.WithContext(ctx)
	var callers []*caller
	next := func() (*caller, error) {
		select {
		case c := <-idle:
			return c, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	sent := 0
	group.Go(func() error {
		defer func() {
			for _, c := range callers {
				close(c.asked)
				_ = c.Close()
			}
		}()
		for range connections {
			connection, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			c := &caller{connection, make(chan call, 1)}
			callers = append(callers, c)
			idle <- c
			group.Go(func() error { return c.listen(took, idle) })
		}
		for began := time.Now(); sent < len(requests); sent++ {
			due := began.Add(time.Duration(sent) * time.Second / time.Duration(rate))
			time.Sleep(time.Until(due))
			late := time.Since(due)
			if late > hopeless {
				break
			}
			c, err := next()
			if err != nil {
				return err
			}
			c.asked <- call{sent, due.Add(min(late, timerGrain))}
			if _, err := c.Write(requests[sent]); err != nil {
				return err
			}
		}
		for range callers {
			if _, err := next(); err != nil {
				return err
			}
		}
		return nil
	})
	err := group.Wait()
	return took[:sent], err
}

// queryLatency asks the dashboard mix under live load.
func (r *run) queryLatency(ctx context.Context, b *bench, rate, queryRate int) (s sample, err error) {
	requests, err := b.requests(max(len(dashboardMix), int(r.duration.Seconds()*float64(queryRate))))
	if err != nil {
		return s, err
	}
	if r.empty {
		requests = slices.Repeat([][]byte{fmt.Appendf(nil, "GET /healthz HTTP/1.1\r\nHost: %s\r\n\r\n", b.server.address)}, len(requests))
	}
	if r.subscriber {
		connection, err := r.subscribe(b, shopName(1), func(*nats.Msg) {})
		if err != nil {
			return s, err
		}
		defer connection.Close()
	}
	s.delivery, err = r.live(ctx, b, load{rate: rate}, func(ctx context.Context) (err error) {
		s.took, err = askOnSchedule(ctx, b.server.address, requests, queryRate)
		return err
	})
	if err != nil {
		return s, err
	}
	r.report("dashboard mix", "%s at %d queries/s", slices.Clone(s.took), queryRate)
	for i, q := range dashboardMix {
		var own latencies
		for n := i; n < len(s.took); n += len(dashboardMix) {
			own = append(own, s.took[n])
		}
		r.report("  "+q.name, "%s", own)
	}
	return s, nil
}
