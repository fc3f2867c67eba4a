package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"livecube/internal/client"
	"livecube/schemas/api"
)

// server is a livecube serve process on one topic.
type server struct {
	process
	client   *client.Client
	flags    []string
	data     string
	natsAddr string // of its embedded server

	// These take effect at the next start.
	clock       time.Time
	outsideNATS string
}

// newServer prepares a server with an empty data directory. A launcher is a command to run it under.
func (r *run) newServer(b *bench, launcher ...string) (s *server, err error) {
	s = &server{data: filepath.Join(r.dir, "data"), clock: now}
	file := filepath.Join(r.dir, "livecube.yaml")
	s.logPath = filepath.Join(r.dir, "livecube.log")
	if err := errors.Join(os.RemoveAll(s.data), os.RemoveAll(s.logPath), os.WriteFile(file, []byte(b.cubeFile()), 0o600)); err != nil {
		return nil, err
	}
	if s.address, err = freeAddress(); err != nil {
		return nil, err
	}
	if s.natsAddr, err = freeAddress(); err != nil {
		return nil, err
	}
	s.flags = slices.Concat(launcher, []string{r.binary, "serve", "-c", file, "--data", s.data, "--listen", s.address, "--kafka", b.broker}, b.serveFlags, strings.Fields(r.serveFlags))
	log.Printf("livecube will listen on http://%s and log to %s", s.address, s.logPath)
	s.client, err = client.New("http://"+s.address, "")
	return s, err
}

func (s *server) start(ctx context.Context) error {
	natsFlag := "--nats-listen=" + s.natsAddr
	if s.outsideNATS != "" {
		natsFlag = "--nats=nats://" + s.outsideNATS
	}
	s.command = slices.Concat(s.flags, []string{natsFlag, "--clock", s.clock.Format(time.RFC3339)})
	return s.process.start(ctx)
}

func visible(s api.StreamStatus) api.Position      { return s.Position }
func checkpointed(s api.StreamStatus) api.Position { return s.Checkpointed }

// reach waits until one of the stream's positions is at the topic's ends.
func (s *server) reach(ctx context.Context, position func(api.StreamStatus) api.Position, ends api.Position) error {
	return await(ctx, time.Hour, func() error {
		if err := s.alive(); err != nil {
			return err
		}
		status, err := s.client.Status(ctx)
		if err != nil {
			return err
		}
		state := status.Streams[stream]
		if state.State == api.Stopped || state.Rejected > 0 {
			return fatal{fmt.Errorf("the stream is %s with %d rejects: %s", state.State, state.Rejected, state.Error)}
		}
		for partition, end := range ends {
			if position(state)[partition] != end {
				return fmt.Errorf("the stream is at %v, and the topic at %v", position(state), ends)
			}
		}
		return nil
	})
}

var errBusy = errors.New("livecube is still busy")

// settle waits for background work to end, as told by three quiet seconds.
func (s *server) settle(ctx context.Context, patience time.Duration) error {
	return await(ctx, patience, func() error {
		_, before := s.usage()
		if err := pause(ctx, 3*time.Second); err != nil {
			return err
		}
		if _, after := s.usage(); after-before > 300*time.Millisecond {
			return errBusy
		}
		return nil
	})
}

func (s *server) diskBytes() (sum uint64) {
	_ = filepath.Walk(s.data, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.IsDir() && info.Name() == "shipped" { // a slice's hard links to its own tables
			return filepath.SkipDir
		}
		if err == nil { // files come and go
			sum += uint64(info.Size())
		}
		return nil
	})
	return sum
}
