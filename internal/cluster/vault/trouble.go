package vault

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The kinds of failure. The errors that wrap them also name the way out.
var (
	ErrLost    = errors.New("this node no longer owns the slice")
	ErrFull    = errors.New("JetStream is full")
	ErrDamaged = errors.New("what JetStream holds is damaged")
)

// fullCodes are the server's for an account's limit, a lack of resources, a lack of storage, and a bucket's limit or a failed write.
var fullCodes = []jetstream.ErrorCode{10002, 10023, 10047, 10077}

// pauseWhenFull is long because each attempt fills JetStream again for a moment.
const pauseWhenFull = 10 * time.Second

func isFull(err error) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	return refused && slices.Contains(fullCodes, refusal.ErrorCode)
}

// lasting is an error that trying again would not cure.
type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

func isLasting(err error) bool {
	return errors.As(err, new(lasting)) || errors.As(err, new(*fs.PathError)) || errors.As(err, new(*os.LinkError))
}

func damaged(what string, cause error) error {
	return lasting{fmt.Errorf("%w: %s: %w; restore JetStream from a backup, or start a cluster of another name to count again from what Kafka still has", ErrDamaged, what, cause)}
}

// explain adds the way out to an error from JetStream.
func explain(err error) error {
	switch {
	case isFull(err):
		return fmt.Errorf("%w (%w); give it more storage: a server's max_file_store, or the limit of the account or the bucket", ErrFull, err)
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return fmt.Errorf("JetStream does not answer (%w); it must be enabled on the NATS server and for the account", err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("JetStream has not answered in time (%w)", err)
	}
	return err
}

// effort is something that is tried until it works.
type effort struct {
	doing string
	log   *slog.Logger
	held  atomic.Pointer[error]
}

// note records how an attempt went, and logs the start and the end of a spell of trouble.
func (e *effort) note(err error) {
	if err == nil {
		if e.held.Swap(nil) != nil {
			e.log.Info(e.doing + " goes on")
		}
		return
	}
	err = explain(err)
	if e.held.Swap(new(fmt.Errorf("%s is held up: %w", e.doing, err))) == nil {
		e.log.Error(e.doing+" is held up", "cause", err)
	}
}

func (e *effort) trouble() error {
	if held := e.held.Load(); held != nil {
		return *held
	}
	return nil
}

// persist repeats an attempt until it works, its error is lasting, or ctx ends.
func (e *effort) persist(ctx context.Context, attempt func() error) error {
	for pause := 50 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Second) {
		err := attempt()
		switch {
		case err == nil:
			e.note(nil)
			return nil
		case isLasting(err):
			return fmt.Errorf("%s: %w", e.doing, err)
		case ctx.Err() == nil:
			e.note(err)
		}
		if isFull(err) {
			pause = pauseWhenFull
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	if held := e.trouble(); held != nil {
		return fmt.Errorf("%w, and %w", context.Cause(ctx), held)
	}
	return fmt.Errorf("%s: %w", e.doing, context.Cause(ctx))
}
