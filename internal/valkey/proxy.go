package valkey

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/prometheus/procfs"
)

const (
	loginTimeout = 10 * time.Second
	holdPoll     = 20 * time.Millisecond
)

// Proxy is how Ray reaches Valkey. It gives the password for Ray, which would put it in the arguments of its processes.
type Proxy struct {
	Server Server
	// Listener must be on the IPv4 loopback interface.
	Listener net.Listener
	// UID is the one account that may connect. It needs no password.
	UID uint64
	// MayWrite is asked before any bytes are passed to Valkey. They are held back until it reports true.
	MayWrite func() bool
}

// RayEnv returns the NAME=VALUE pairs with which a head's Ray uses the proxy.
func (p Proxy) RayEnv() []string {
	return []string{"RAY_REDIS_ADDRESS=" + p.Listener.Addr().String(), "RAY_external_storage_namespace=" + namespace}
}

// Serve returns when the context ends or the listener fails. It closes the listener.
func (p Proxy) Serve(ctx context.Context) error {
	defer p.Listener.Close()
	defer context.AfterFunc(ctx, func() { _ = p.Listener.Close() })()
	for {
		client, err := p.Listener.Accept()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return err
		}
		go p.relay(ctx, client)
	}
}

// relay reports no error, because Ray logs that it has lost its connection.
func (p Proxy) relay(ctx context.Context, client net.Conn) {
	defer client.Close()
	if uid, err := ownerOf(client); err != nil || uid != p.UID {
		_, _ = io.WriteString(client, "-NOAUTH only the account that runs Ray may use this port\r\n")
		return
	}
	login, cancel := context.WithTimeout(ctx, loginTimeout)
	server, _, err := p.Server.dial(login)
	if cancel(); err != nil {
		return
	}
	defer server.Close()
	if server.SetDeadline(time.Time{}) != nil {
		return
	}
	relaying, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		_, _ = io.Copy(client, server)
	}()
	go func() {
		defer stop()
		_, _ = io.Copy(heldWriter{relaying, server, p.MayWrite}, client)
	}()
	<-relaying.Done()
}

type heldWriter struct {
	ctx      context.Context
	to       io.Writer
	mayWrite func() bool
}

func (w heldWriter) Write(data []byte) (int, error) {
	for !w.mayWrite() {
		select {
		case <-w.ctx.Done():
			return 0, w.ctx.Err()
		case <-time.After(holdPoll):
		}
	}
	return w.to.Write(data)
}

// ownerOf returns the account that opened the other end of a connection on this machine.
func ownerOf(conn net.Conn) (uint64, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	client, proxy := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	// The kernel's list can skip a line while other sockets open and close.
	for range 5 {
		sockets, err := proc.NetTCP() //nolint:staticcheck // Netlink is faster, but Ray opens only a few connections, at its start.
		if err != nil {
			return 0, err
		}
		for _, s := range sockets {
			// A socket that its process has closed has no inode, and is listed as root's.
			if s.Inode != 0 && s.LocalAddr.Equal(client.IP) && s.LocalPort == uint64(client.Port) && s.RemAddr.Equal(proxy.IP) && s.RemPort == uint64(proxy.Port) {
				return s.UID, nil
			}
		}
	}
	return 0, errors.New("the socket of the client is not listed")
}
