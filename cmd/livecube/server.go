package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"livecube/ingest/broker"
	"livecube/internal/cluster"
	"livecube/internal/engine"
	"livecube/internal/memory"
	"livecube/schemas"
	"livecube/serve"
	"livecube/serve/access"
	"livecube/serve/audit"
	"livecube/serve/push"
)

const defaultListen = "127.0.0.1:8080"

// server is the wiring that serve and demo share: broker, engine, NATS and HTTP.
type server struct {
	dir, listen, kafkaListen, clock string
	memory                          int
	limits                          schemas.Limits

	guard   guardFlags
	engine  engine.Config
	cluster cluster.Config // with no Name for a lone server
	push    push.Options
	http    serve.Options
}

func (s *server) addListenFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.listen, "listen", defaultListen, "the `address` for HTTP; port 0 picks a free one")
	flags.StringVar(&s.kafkaListen, "kafka-listen", "127.0.0.1:9092", "the built-in broker's `address`, always on loopback")
	flags.StringVar(&s.push.Listen, "nats-listen", "127.0.0.1:4222", "the embedded NATS server's `address`")
	flags.StringVar(&s.push.WebSocketListen, "nats-websocket-listen", "", "an `address` where that server also takes WebSockets")
	flags.BoolVar(&s.http.Insecure, "insecure", false, "let HTTP and NATS listen beyond loopback, with no authentication")
	flags.StringVar(&s.clock, "clock", "", clockUsage)
	s.guard.add(flags)
}

// run serves until ctx ends, and then checkpoints. beside, if not nil, runs
// while the server does, and its failure stops it.
func (s *server) run(ctx context.Context, beside func(ctx context.Context, cubes serve.Backend, url string) error) (err error) {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	slog.SetDefault(log)
	s.engine.Log, s.push.Log, s.http.Log = log, log, log
	s.engine.Limits, s.push.Limits, s.http.Limits = s.limits, s.limits, s.limits
	s.engine.Dir, s.engine.Memory = filepath.Join(s.dir, "state"), cmp.Or(int64(s.memory), memory.DefaultBudget())
	s.push.Insecure = s.http.Insecure
	if s.engine.Now, err = startClock(s.clock, s.engine.File); err != nil {
		return err
	}
	memory.Fit(s.engine.Memory)

	guard, err := s.guard.open(ctx, log)
	if err != nil {
		return err
	}
	listener, err := serve.Listen(s.listen, s.http.Insecure || guard.Tokens != nil)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("the HTTP address %s is in use; choose another with --listen", s.listen)
	} else if err != nil {
		return err
	}
	defer listener.Close()

	if len(s.engine.Kafka.Brokers) == 0 {
		builtIn, err := s.startBroker()
		if err != nil {
			return err
		}
		defer builtIn.Close()
	}

	if guard.Audit, err = audit.Open(filepath.Join(s.dir, "audit"), int64(s.guard.auditBytes), log); err != nil {
		return err
	}
	defer guard.Audit.Close()
	s.http.Guard, s.push.Guard = guard, guard

	open := s.openAlone
	if s.cluster.Name != "" {
		open = s.joinCluster
	}
	cubes, err := open(ctx, listener.Addr())
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer func() { err = errors.Join(err, cubes.close()) }()
	s.http.Push = cubes.push
	if build, ok := debug.ReadBuildInfo(); ok {
		s.http.Version = build.Main.Version
	}

	url := "http://" + listener.Addr().String()
	if guard.TLS != nil {
		url = "https://" + listener.Addr().String()
	} else if guard.Tokens != nil && !access.IsLoopback(listener.Addr().String()) {
		log.Warn("tokens and answers cross the network in the clear; pass --tls-cert and --tls-key, or put a TLS proxy in front")
	}
	fmt.Printf("HTTP   %s\nKafka  %s\nNATS   %s\n", url, strings.Join(s.engine.Kafka.Brokers, ","), cubes.natsURL)
	if cubes.webSocketURL != "" {
		fmt.Printf("WS     %s\n", cubes.webSocketURL)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serve.Serve(ctx, listener, cubes.Backend, s.http) })
	if cubes.watch != nil {
		group.Go(func() error { return cubes.watch(ctx) })
	}
	if beside != nil {
		group.Go(func() error { return unlessStopped(ctx, beside(ctx, cubes.Backend, url)) })
	}
	return group.Wait()
}

// running is what HTTP is served from.
type running struct {
	serve.Backend
	push                  serve.Push
	natsURL, webSocketURL string
	close                 func() error
	watch                 func(context.Context) error // returns a fault that ends the server; may be nil
}

func (s *server) openAlone(ctx context.Context, _ net.Addr) (running, error) {
	cubes, err := engine.Open(ctx, s.engine)
	if err != nil {
		return running{}, err
	}
	publisher, err := push.Start(cubes, s.push)
	if err != nil {
		return running{}, errors.Join(err, cubes.Close())
	}
	return running{Backend: cubes, push: publisher, natsURL: publisher.URL(), webSocketURL: publisher.WebSocketURL(), close: func() error {
		publisher.Close()
		return cubes.Close()
	}}, nil
}

// unlessStopped drops the error of work that was cut short by a request to stop.
func unlessStopped(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

// startBroker starts the built-in broker, and points the engine at it.
func (s *server) startBroker() (*broker.Broker, error) {
	const subdirectory = "kafka"
	builtIn, err := broker.Start(filepath.Join(s.dir, subdirectory), s.kafkaListen)
	if err != nil {
		return nil, err
	}
	s.engine.Kafka.Brokers = []string{builtIn.Addr()}
	s.engine.CreateTopics = true
	s.engine.BackupAlso = func(dir string) error { return builtIn.CopyTo(filepath.Join(dir, subdirectory)) }
	return builtIn, nil
}
