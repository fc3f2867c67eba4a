// Package natstest gives tests NATS servers with JetStream, in the test's process and on loopback.
// Every helper fails its test on an error.
package natstest

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const loopback = "127.0.0.1"

// Server lasts as long as its test, unless it is stopped.
type Server struct {
	t       testing.TB
	options server.Options
	running *server.Server
}

// Start starts a server, whose options may be changed first.
func Start(t testing.TB, changes ...func(*server.Options)) *Server {
	t.Helper()
	s := &Server{t: t, options: server.Options{Host: loopback, Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true}}
	for _, change := range changes {
		change(&s.options)
	}
	s.Restart()
	t.Cleanup(s.Stop)
	s.options.Port = s.running.Addr().(*net.TCPAddr).Port
	return s
}

// StartCluster starts servers that have routes to each other. JetStream answers once they have chosen a leader.
func StartCluster(t testing.TB, count int) (servers []*Server) {
	t.Helper()
	var reserved []net.Listener
	var routes []string
	for range count {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", loopback+":0")
		check(t, err)
		reserved, routes = append(reserved, listener), append(routes, "nats://"+listener.Addr().String())
	}
	for i, listener := range reserved {
		check(t, listener.Close())
		servers = append(servers, Start(t, func(o *server.Options) {
			o.ServerName, o.Routes = fmt.Sprint("server", i), server.RoutesFromStr(strings.Join(routes, ","))
			o.Cluster = server.ClusterOpts{Name: "test", Host: loopback, Port: listener.Addr().(*net.TCPAddr).Port}
		}))
	}
	return servers
}

// URL is where clients connect.
func (s *Server) URL() string { return fmt.Sprintf("nats://%s:%d", loopback, s.options.Port) }

// Name is what a cluster calls the server.
func (s *Server) Name() string { return s.options.ServerName }

// Stop returns once the server has stopped.
func (s *Server) Stop() {
	s.running.Shutdown()
	s.running.WaitForShutdown()
}

// Restart starts a stopped server with its port and its data.
func (s *Server) Restart() {
	s.t.Helper()
	var err error
	s.running, err = server.NewServer(s.options.Clone())
	check(s.t, err)
	s.running.Start()
	if !s.running.ReadyForConnections(time.Minute) {
		s.t.Fatal("the NATS server did not start")
	}
}

// Connect returns a client that reconnects promptly, and for as long as its test lasts.
func Connect(t testing.TB, urls string, options ...nats.Option) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(urls, append(options, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))...)
	check(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	check(t, err)
	return js
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
