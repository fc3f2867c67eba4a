package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/twmb/franz-go/pkg/kfake"
)

// The load test runs itself under these first arguments, to be a server in a process of its own.
const kfakeRole, natsRole = "be-kfake", "be-nats"

// playRole serves until it is killed, if args name a role.
func playRole(args []string) error {
	if len(args) != 3 || args[0] != kfakeRole && args[0] != natsRole {
		return nil
	}
	address, err := netip.ParseAddrPort(args[1])
	if err != nil {
		return err
	}
	if args[0] == kfakeRole {
		_, err = kfake.NewCluster(kfake.Ports(int(address.Port())), kfake.DataDir(args[2]),
			kfake.BrokerConfigs(map[string]string{"log.retention.ms": "-1", "log.segment.bytes": "67108864"}))
	} else {
		var server *natsserver.Server
		if server, err = natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: int(address.Port()), NoSigs: true, JetStream: true, StoreDir: args[2]}); err == nil {
			server.Start()
		}
	}
	if err != nil {
		return err
	}
	select {}
}

func startRole(ctx context.Context, role, dir string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	dir = filepath.Join(dir, strings.TrimPrefix(role, "be-"))
	p := &process{command: []string{self, role, address, dir}, logPath: dir + ".log", address: address}
	return p, p.restart(ctx)
}

// broker is the Kafka of a run.
type broker struct {
	name, address string
	crash         func(context.Context) error // kill -9 and start again; nil for someone else's
	stop          func()
}

func startBroker(ctx context.Context, o options) (*broker, error) {
	switch {
	case o.kafka != "":
		if address, err := netip.ParseAddrPort(strings.Replace(o.kafka, "localhost", "127.0.0.1", 1)); err != nil || !address.Addr().IsLoopback() {
			return nil, fmt.Errorf("--kafka must be one loopback address and port, not %q", o.kafka)
		}
		return &broker{name: "Kafka at " + o.kafka, address: o.kafka, stop: func() {}}, nil
	case o.apache:
		return startApache(o.root, filepath.Join(o.dir, "apache"))
	}
	p, err := startRole(ctx, kfakeRole, o.dir)
	if err != nil {
		return nil, err
	}
	return &broker{name: "kfake", address: p.address, crash: p.restart, stop: p.kill}, nil
}

func startApache(root, dir string) (*broker, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	_, port, _ := strings.Cut(address, ":")
	script := func(action string) error { // never cancelled, which would orphan the broker
		if output, err := exec.Command(filepath.Join(root, "scripts", "kafka.sh"), action, dir, port).CombinedOutput(); err != nil {
			return fmt.Errorf("kafka.sh %s: %w\n%s", action, err, output)
		}
		return nil
	}
	crash := func(context.Context) error {
		text, err := os.ReadFile(filepath.Join(dir, "pid"))
		if err != nil {
			return err
		}
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			return err
		}
		java, err := os.FindProcess(pid)
		if err != nil {
			return err
		}
		return errors.Join(java.Kill(), script("stop"), script("start"))
	}
	return &broker{name: "Apache Kafka", address: address, crash: crash, stop: func() { _ = script("stop") }}, script("start")
}
