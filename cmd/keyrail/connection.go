package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/tlsfiles"
)

const connectTimeout = 10 * time.Second

// A connection is the flags that say how to reach Kafka.
type connection struct {
	brokers    []string
	tls        bool
	tlsFiles   tlsfiles.Files
	serverName string
	login      login

	command *cobra.Command // that has the flags
	opened  []kgo.Opt      // kept, so that all clients share the files and the token
}

func (c *connection) addFlags(cmd *cobra.Command) {
	c.command = cmd
	f := cmd.Flags()
	f.VarP(listFlag{&c.brokers, "HOST:PORT", checkHostPort}, "brokers", "b", "brokers to start from, separated by commas")
	f.BoolVar(&c.tls, "tls", false, "connect with TLS; any other --tls flag implies it")
	f.StringVar(&c.tlsFiles.CA, "tls-ca-file", "", "PEM `file` of the brokers' CA (default the system's roots)")
	f.StringVar(&c.tlsFiles.Cert, "tls-cert-file", "", "PEM `file` of this client's certificate, for mutual TLS")
	f.StringVar(&c.tlsFiles.Key, "tls-key-file", "", "PEM `file` of that certificate's key")
	f.StringVar(&c.serverName, "tls-server-name", "", "`name` to expect in the brokers' certificates (default each one's host)")
	c.login.addFlags(cmd)
}

func (c *connection) encrypted() bool {
	return c.tls || c.tlsFiles != tlsfiles.Files{} || c.serverName != ""
}

// summary says how the connection is secured.
func (c *connection) summary() string {
	transport := "no TLS"
	if c.tlsFiles.Cert != "" {
		transport = "mutual TLS"
	} else if c.encrypted() {
		transport = "TLS"
	}
	if c.login.mechanism == noSASL {
		return transport + ", no SASL"
	}
	return fmt.Sprint(transport, ", SASL ", c.login.mechanism)
}

// options returns what a client needs to connect, apart from the brokers. It
// reads the files that the flags name, and uses no network.
func (c *connection) options() ([]kgo.Opt, error) {
	if c.opened == nil {
		opened, err := c.open()
		if err != nil {
			return nil, err
		}
		c.opened = opened
	}
	return append([]kgo.Opt{}, c.opened...), nil
}

func (c *connection) open() ([]kgo.Opt, error) {
	if len(c.brokers) == 0 {
		return nil, errors.New("missing --brokers HOST:PORT")
	}
	options := []kgo.Opt{kgo.ClientID("keyrail")}
	if c.encrypted() {
		files, err := c.tlsFiles.Open(c.fileLog())
		if err != nil {
			return nil, fmt.Errorf("TLS for Kafka: %w", err)
		}
		options = append(options, kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
			host, _, err := net.SplitHostPort(addr)
			if err != nil {
				return nil, err
			}
			dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: files.Config(cmp.Or(c.serverName, host))}
			conn, err := dialer.DialContext(ctx, network, addr)
			if err != nil {
				return nil, tlsDialError{err}
			}
			return conn, nil
		}))
	}
	mechanism, err := c.login.open(c.encrypted(), c.fileLog())
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	return options, err
}

// fileLog hears of changed files and tokens. It keeps to the command's log flags, if it has any.
func (c *connection) fileLog() *slog.Logger {
	var log logOptions
	if f := c.command.Flags(); f.Lookup("log-level") != nil {
		_ = log.level.UnmarshalText([]byte(f.Lookup("log-level").Value.String())) // its choices are slog's names
		log.json = f.Lookup("log-format").Value.String() == "json"
	}
	return log.logger(c.command.ErrOrStderr())
}

// client returns a client that a broker has let in, for the caller to close. Its
// error is ready to be returned from the command: a [failure], unless the flags
// are at fault.
func (c *connection) client() (*kgo.Client, error) { return c.connect(c.command.Context()) }

func (c *connection) connect(ctx context.Context) (*kgo.Client, error) {
	options, err := c.options()
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.brokers...),
		kgo.DisableClientMetrics(), kgo.MetadataMinAge(250*time.Millisecond))...)
	if err != nil {
		return nil, err
	}
	// Each broker has its own time, so that a dead one does not use up that of the rest.
	ping, cancel := context.WithTimeout(ctx, connectTimeout*time.Duration(len(c.brokers))+time.Second)
	defer cancel()
	if err := client.Ping(ping); err != nil {
		client.Close()
		if ctx.Err() != nil {
			return nil, failed(errInterrupted)
		}
		return nil, failed(c.unreachable(strings.Join(c.brokers, ","), err))
	}
	return client, nil
}

// probe is for a command that makes its own clients, whose errors could not name
// the flag to change. It returns nil once ctx has ended.
func (c *connection) probe(ctx context.Context) error {
	client, err := c.connect(ctx)
	if err == nil {
		client.Close()
	} else if errors.Is(err, errInterrupted) {
		return nil
	}
	return err
}
