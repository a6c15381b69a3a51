// Package valkey configures and controls the Valkey, or Redis, in which a head with high availability keeps Ray's state.
package valkey

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/gomodule/redigo/redis"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/failover"
)

// Port is where Valkey listens on a head. Its usual port is that of Ray's GCS.
const Port = 6390

const (
	// namespace is the prefix that Ray gives its keys.
	namespace  = "rayfleet"
	jobCounter = "RAY" + namespace + "@JobCounter"
	// skippedJobIDs is more than the drivers that can start within failover.MaxLag. A driver that is given a used ID hangs.
	skippedJobIDs = 1000
)

// ErrLoading means that Valkey runs, and is reading its data from the disk.
var ErrLoading = errors.New("valkey is loading its data")

// Server is the Valkey on this VM. It implements failover.Valkey.
type Server struct {
	IP string
	// Password is also that of the other head's Valkey.
	Password string
}

// Config returns the text of the configuration file. It holds the password, so it belongs on Valkey's standard input.
// Redis 6 knows every directive too.
func (s Server) Config(dir string) string {
	return strings.Join([]string{
		"bind " + s.IP,
		"port " + strconv.Itoa(Port),
		"requirepass " + strconv.Quote(s.Password),
		"masterauth " + strconv.Quote(s.Password),
		"dir " + strconv.Quote(dir),
		// A primary that restarted without its data would empty its replica too.
		"appendonly yes",
		`save ""`,
		"repl-diskless-sync yes",
		"repl-diskless-sync-delay 0",
		// A replica that has been away for a short time then needs no full copy.
		"repl-backlog-size 64mb",
		"loglevel warning",
	}, "\n") + "\n"
}

// dial returns a connection that has given the password.
func (s Server) dial(ctx context.Context) (net.Conn, redis.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(s.IP, strconv.Itoa(Port)))
	if err != nil {
		return nil, nil, err
	}
	conn := redis.NewConn(socket, 0, 0)
	if _, err := redis.DoContext(conn, ctx, "AUTH", s.Password); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("logging in to Valkey: %w", err), socket.Close())
	}
	return socket, conn, nil
}

// do uses a new connection for each command, so that none outlives a restart of Valkey.
func (s Server) do(ctx context.Context, command string, args ...any) (any, error) {
	_, conn, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, err := redis.DoContext(conn, ctx, command, args...)
	if err != nil {
		return nil, fmt.Errorf("%s in Valkey: %w", command, err)
	}
	return reply, nil
}

// Position returns how far Valkey is in its own stream of writes, or in its primary's.
func (s Server) Position(ctx context.Context) (failover.Position, error) {
	text, err := redis.String(s.do(ctx, "INFO"))
	if err != nil {
		return failover.Position{}, err
	}
	info := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	if info["loading"] != "0" {
		return failover.Position{}, ErrLoading
	}
	offset, err := strconv.ParseInt(info["master_repl_offset"], 10, 64)
	if err != nil {
		return failover.Position{}, fmt.Errorf("reading Valkey's replication offset: %w", err)
	}
	return failover.Position{Stream: info["master_replid"], Offset: offset}, nil
}

// Follow makes Valkey a replica. It keeps its data until it has received the primary's.
func (s Server) Follow(ctx context.Context, ip string) error {
	_, err := s.do(ctx, "REPLICAOF", ip, Port)
	return err
}

// Promote makes Valkey a primary with the data that it has.
func (s Server) Promote(ctx context.Context) error {
	return s.leadAnd(ctx, "INCRBY", jobCounter, skippedJobIDs)
}

// Reset makes Valkey an empty primary.
func (s Server) Reset(ctx context.Context) error { return s.leadAnd(ctx, "FLUSHALL") }

func (s Server) leadAnd(ctx context.Context, command string, args ...any) error {
	if _, err := s.do(ctx, "REPLICAOF", "NO", "ONE"); err != nil {
		return err
	}
	_, err := s.do(ctx, command, args...)
	return err
}
