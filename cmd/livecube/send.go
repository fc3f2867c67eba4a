package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"livecube/ingest/files"
	"livecube/internal/client"
	"livecube/schemas"
	"livecube/schemas/api"
)

const (
	partBytes     = 4 << 20
	problemsShown = 10
)

func sendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send STREAM FILE...",
		Short: "Send CSV, XLSX or JSON files to a stream's topic",
		Long: "Send CSV, XLSX or JSON files, gzipped or not, to a stream's topic. - is standard input.\n" +
			"Every file is checked before any is sent. Returns once queries see the events.",
		Example: "  livecube send orders january.csv february.csv.gz",
		Args:    cobra.MinimumNArgs(2),
	}
	skipBad := cmd.Flags().Bool("skip-bad", false, "leave bad rows out instead of failing")
	var dialect api.Dialect
	addDialectFlags(cmd.Flags(), &dialect)
	return withClient(cmd, func(ctx context.Context, server *client.Client, args []string) error {
		status, err := server.Status(ctx)
		if err != nil {
			return err
		}
		s := &sending{server: server, stream: args[0], skipBad: *skipBad, dialect: dialect, bodyBytes: status.MaxBodyBytes}
		// An empty dry run finds a wrong stream before any input is read.
		if _, err := server.Send(ctx, s.stream, nil, api.SendOptions{DryRun: true}); err != nil {
			return err
		}
		for _, name := range args[1:] {
			in, err := openRereadable(name)
			if err != nil {
				return err
			}
			defer in.file.Close()
			s.inputs = append(s.inputs, in)
		}
		return s.run(ctx)
	})
}

// sending reads its inputs twice, to check them and then to send them, since
// events cannot be taken back out of Kafka.
type sending struct {
	server    *client.Client
	stream    string
	skipBad   bool
	dialect   api.Dialect
	bodyBytes int // the server's limit
	inputs    []rereadable
}

func (s *sending) run(ctx context.Context) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	if _, err := s.pass(ctx, "checking", true); err != nil {
		return fmt.Errorf("%w\nNothing was sent", err)
	}
	total, err := s.pass(ctx, "sending", false)
	if err != nil {
		return fmt.Errorf("%w\nStopped after %s; some later ones may have reached Kafka too", err, count(total.Sent, "record"))
	}
	for _, problem := range total.Problems[:min(len(total.Problems), problemsShown)] {
		note("skipped %s", problem)
	}
	if _, err := s.server.Send(ctx, s.stream, nil, api.SendOptions{Wait: true}); err != nil {
		return fmt.Errorf("%s reached Kafka, but queries may not see them yet: %w", count(total.Sent, "record"), err)
	}
	fmt.Printf("Sent %s to %s", count(total.Sent, "record"), s.stream)
	if total.Skipped > 0 {
		fmt.Printf("; skipped %s", count(total.Skipped, "bad row"))
	}
	fmt.Println(".")
	return nil
}

// pass posts every input, part by part, and adds up the replies.
func (s *sending) pass(ctx context.Context, label string, dryRun bool) (total api.Sent, err error) {
	var bytes int64
	for _, in := range s.inputs {
		bytes += in.size
	}
	bar := newProgressBar(label, bytes, progressbar.OptionShowBytes(true))
	defer bar.Clear() //nolint:errcheck // the bar is only decoration
	for _, in := range s.inputs {
		reader := progressbar.NewReader(io.NewSectionReader(in.file, 0, in.size), bar)
		// The server applies its own limit on records; here one need only fit in a body.
		source := files.Options{Name: in.name, Limits: schemas.Limits{RecordBytes: s.bodyBytes}, Dialect: s.dialect}
		err := files.Split(&reader, source, min(partBytes, s.bodyBytes), func(part files.Part) error {
			options := api.SendOptions{CSV: part.CSV, FirstLine: part.FirstLine, SkipBad: s.skipBad, DryRun: dryRun, Dialect: part.Dialect}
			sent, err := s.server.Send(ctx, s.stream, part.Body, options)
			if err != nil {
				return errors.New(in.locate(err.Error()))
			}
			total.Sent += sent.Sent
			total.Skipped += sent.Skipped
			for _, problem := range sent.Problems {
				total.Problems = append(total.Problems, in.locate(problem))
			}
			return nil
		})
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// rereadable is an input that gives the same bytes each time, even if its file grows.
type rereadable struct {
	name string
	file *os.File
	size int64
}

// locate puts the input's name before a message from the server, which knows only the line.
func (in rereadable) locate(message string) string {
	if strings.HasPrefix(message, "line ") {
		return in.name + ", " + message
	}
	return in.name + ": " + message
}

// openRereadable copies what cannot be read twice, such as a pipe, to a temporary file.
func openRereadable(path string) (rereadable, error) {
	file, name, err := openInput(path)
	if err != nil {
		return rereadable{}, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && file != os.Stdin {
		return rereadable{name, file, info.Size()}, nil
	}
	defer file.Close()
	spool, err := files.Scratch()
	if err != nil {
		return rereadable{}, err
	}
	size, err := io.Copy(spool, file)
	return rereadable{name, spool, size}, err
}

// openInput opens a file, or standard input for "-", and says what to call it.
func openInput(path string) (file *os.File, name string, err error) {
	if path == "-" {
		return os.Stdin, "standard input", nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, "", fmt.Errorf("%s is a directory, not a file", path)
	}
	file, err = os.Open(path)
	return file, path, err
}
