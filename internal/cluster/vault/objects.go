package vault

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
)

const maxChunkBytes = 512 << 10

var chunks = sync.Pool{New: func() any { return new([maxChunkBytes]byte) }}

// object is all that it takes to fetch one and to know it again.
type object struct {
	Name   string `json:"name"`
	Chunks uint32 `json:"chunks"`
	Digest string `json:"digest"`
}

// store is the object store of one slice.
//
// It keeps to the layout of any NATS object store, but moves the chunks itself, one at a time. The
// client library sends them unacknowledged from one buffer, and repeats one that met no leader from
// that buffer as it is by then; its reads cannot be cancelled; and its deletes leave markers for ever.
type store struct {
	js     jetstream.JetStream
	bucket string
	stream jetstream.Stream
}

func (v *Vault) store(ctx context.Context, slice int) (s *store, err error) {
	s = &store{js: v.js, bucket: fmt.Sprintf("%s-%d", v.bucket, slice)}
	subjects := []string{"$O." + s.bucket + ".C.>", "$O." + s.bucket + ".M.>"}
	s.stream, err = v.stream(ctx, jetstream.StreamConfig{Name: "OBJ_" + s.bucket, Subjects: subjects, AllowDirect: true})
	return s, err
}

func (s *store) chunkSubject(name string) string { return "$O." + s.bucket + ".C." + name }

func (s *store) infoSubject(name string) string {
	return "$O." + s.bucket + ".M." + base64.URLEncoding.EncodeToString([]byte(name))
}

// put stores an object under a name that has never been tried.
func (s *store) put(ctx context.Context, name string, content io.Reader) (object, error) {
	buffer := chunks.Get().(*[maxChunkBytes]byte)
	defer chunks.Put(buffer)
	chunk := buffer[:min(maxChunkBytes, s.js.Conn().MaxPayload())]
	info, digest := jetstream.ObjectInfo{ObjectMeta: jetstream.ObjectMeta{Name: name}, Bucket: s.bucket, NUID: name}, sha256.New()
	for {
		n, err := io.ReadFull(content, chunk)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
			err = s.publish(ctx, s.chunkSubject(name), chunk[:n])
		}
		if err != nil {
			return object{}, err
		}
		digest.Write(chunk[:n])
		info.Chunks, info.Size = info.Chunks+1, info.Size+uint64(n)
	}
	info.Digest = jetstream.GetObjectDigestValue(digest)
	return object{name, info.Chunks, info.Digest}, s.publish(ctx, s.infoSubject(name), encode(info))
}

func (s *store) publish(ctx context.Context, subject string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := s.js.Publish(ctx, subject, data)
	return err
}

// get writes out an object, and verifies it.
func (s *store) get(ctx context.Context, o object, to io.Writer) error {
	what, digest, next := "object "+o.Name+" of the bucket "+s.bucket, sha256.New(), uint64(1)
	to = io.MultiWriter(to, digest)
	for range o.Chunks {
		chunk, err := s.stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(s.chunkSubject(o.Name)))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			// Any replica may have said that. The listing is the leader's.
			if held, err := s.list(ctx); err == nil && !s.holds(held, o) {
				return damaged(what, errors.New("it is missing"))
			}
		}
		if err != nil {
			return err
		}
		if _, err := to.Write(chunk.Data); err != nil {
			return err
		}
		next = chunk.Sequence + 1
	}
	if jetstream.GetObjectDigestValue(digest) != o.Digest {
		return damaged(what, errors.New("it does not match its digest"))
	}
	return nil
}

func (s *store) remove(ctx context.Context, name string) error {
	return errors.Join(s.stream.Purge(ctx, jetstream.WithPurgeSubject(s.infoSubject(name))), s.stream.Purge(ctx, jetstream.WithPurgeSubject(s.chunkSubject(name))))
}

// listing is what a store held at one moment, the chunks of interrupted puts included.
type listing = jetstream.StreamState

func (s *store) list(ctx context.Context) (listing, error) {
	info, err := s.stream.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return listing{}, err
	}
	return info.State, nil
}

func (s *store) holds(held listing, o object) bool {
	return held.Subjects[s.chunkSubject(o.Name)] == uint64(o.Chunks)
}

// sweep deletes what is in a listing but for some objects. It never deletes what was stored after the listing.
func (s *store) sweep(ctx context.Context, held listing, keep []object) error {
	kept := map[string]bool{}
	for _, o := range keep {
		kept[s.chunkSubject(o.Name)], kept[s.infoSubject(o.Name)] = true, true
	}
	for subject := range held.Subjects {
		if kept[subject] {
			continue
		}
		if err := s.stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(held.LastSeq+1)); err != nil {
			return err
		}
	}
	return nil
}
