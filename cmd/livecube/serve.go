package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"livecube/ingest/format"
	"livecube/ingest/kafka"
)

const (
	registryPasswordVariable = "LIVECUBE_SCHEMA_REGISTRY_PASSWORD"
	// Under leastMemory the garbage collector would never rest. It also catches a size with no unit.
	leastMemory = 64 << 20
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve -c FILE",
		Short: "Follow the cube file's topics, answer over HTTP and push over NATS",
		Example: "  livecube serve -c livecube.yaml\n" +
			"  livecube serve -c livecube.yaml --data /var/lib/livecube --kafka kafka1:9092,kafka2:9092 --nats nats://nats:4222",
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	s := &server{}
	flags.StringVar(&s.dir, "data", "livecube-data", "the `directory` for checkpoints and the built-in broker's log")
	s.addListenFlags(flags)
	flags.Var(size(&s.memory), "memory", "the memory budget (default half of the machine, or 80% of the cgroup's limit)")
	s.engine.CheckpointInterval = 5 * time.Second
	flags.Var(duration(&s.engine.CheckpointInterval), "checkpoint-interval", "the longest time between checkpoints")
	flags.BoolVar(&s.engine.Force, "force", false, "start even if the cube file has changed in a way that loses history")
	flags.BoolVar(&s.http.Pprof, "pprof", false, "serve Go's profiles under /debug/pprof/")

	addKafkaFlags(flags, &s.engine.Kafka)
	flags.StringVar(&s.engine.Group, "kafka-group", "livecube", "the consumer `group` that offsets are mirrored to, for lag tools; '' for none")
	flags.StringVar(&s.engine.DeadLetterTopic, "dead-letter-topic", "", "a `topic` that gets the rejected records")
	registry := addRegistryFlags(flags)

	flags.StringVar(&s.push.URL, "nats", "", "the `URL` of a NATS server to use instead of the embedded one; with a password, set LIVECUBE_NATS")
	flags.StringVar(&s.push.Prefix, "nats-prefix", "livecube", "the `start` of every subject")
	flags.StringVar(&s.push.CredentialsFile, "nats-creds", "", "a NATS credentials `file`")
	flags.StringVar(&s.push.CAFile, "nats-ca", "", "a PEM `file` of the authorities to trust for NATS")
	flags.StringVar(&s.push.CertFile, "nats-cert", "", "a PEM `file` with the client certificate for NATS")
	flags.StringVar(&s.push.KeyFile, "nats-key", "", "a PEM `file` with that certificate's key")

	s.addClusterFlags(flags)

	cube := addCubeFlags(flags)
	cube.addQueryLimits(flags)
	flags.Var(size(&cube.limits.BodyBytes), "max-body", "limit on the size of a request body")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if k := s.engine.Kafka; len(k.Brokers) == 0 && (k.TLS || k.CAFile+k.CertFile+k.KeyFile+k.SASL+k.User+k.PasswordFile != "") {
			return usagef("the built-in broker has no TLS or SASL; name an outside one with --kafka")
		}
		if err := s.checkClusterFlags(flags); err != nil {
			return err
		}
		if s.memory > 0 && s.memory < leastMemory {
			return usagef("--memory must be at least 64MiB")
		}
		if s.engine.File, err = cube.load(); err != nil {
			return err
		}
		if s.engine.Registry, err = registry.open(); err != nil {
			return err
		}
		s.limits = cube.limits
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		return s.run(ctx, nil)
	}
	return cmd
}

func addKafkaFlags(flags *pflag.FlagSet, config *kafka.Config) {
	flags.StringSliceVar(&config.Brokers, "kafka", nil, "Kafka brokers to use instead of the built-in one, as `HOST:PORT,...`")
	flags.BoolVar(&config.TLS, "kafka-tls", false, "use TLS for Kafka; the next three flags imply it")
	flags.StringVar(&config.CAFile, "kafka-ca", "", "a PEM `file` of the authorities to trust for Kafka")
	flags.StringVar(&config.CertFile, "kafka-cert", "", "a PEM `file` with the client certificate for Kafka")
	flags.StringVar(&config.KeyFile, "kafka-key", "", "a PEM `file` with that certificate's key")
	flags.Var(oneOf(&config.SASL, "plain", "scram-sha-256", "scram-sha-512"), "kafka-sasl", "the SASL `mechanism`: plain, scram-sha-256 or scram-sha-512")
	flags.StringVar(&config.User, "kafka-user", "", "the SASL user's `name`")
	flags.StringVar(&config.PasswordFile, "kafka-password-file", "", "a `file` with the SASL password; or set "+kafka.PasswordVariable)
}

type registryFlags struct{ url, user, passwordFile, caFile string }

func addRegistryFlags(flags *pflag.FlagSet) *registryFlags {
	r := &registryFlags{}
	flags.StringVar(&r.url, "schema-registry", "", "the `URL` of the registry of Avro and Protobuf schemas")
	flags.StringVar(&r.user, "schema-registry-user", "", "the registry user's `name`")
	flags.StringVar(&r.passwordFile, "schema-registry-password-file", "", "a `file` with that user's password; or set "+registryPasswordVariable)
	flags.StringVar(&r.caFile, "schema-registry-ca", "", "a PEM `file` of the authorities to trust for the registry")
	return r
}

// open returns nil if no registry is named.
func (r *registryFlags) open() (*format.Registry, error) {
	if r.url == "" {
		return nil, nil
	}
	options := format.RegistryOptions{URL: r.url, User: r.user, Password: os.Getenv(registryPasswordVariable)}
	if r.passwordFile != "" {
		text, err := os.ReadFile(r.passwordFile)
		if err != nil {
			return nil, fmt.Errorf("--schema-registry-password-file: %w", err)
		}
		options.Password = strings.TrimRight(string(text), "\r\n")
	}
	if r.caFile != "" {
		pem, err := os.ReadFile(r.caFile)
		if err != nil {
			return nil, fmt.Errorf("--schema-registry-ca: %w", err)
		}
		options.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		if !options.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--schema-registry-ca: %s holds no PEM certificate", r.caFile)
		}
	}
	return format.NewRegistry(options)
}
