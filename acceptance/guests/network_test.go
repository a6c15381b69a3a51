//go:build acceptance

package guests

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"sync"
)

// The test network is one bridge. The guests' image, from scripts/vm/disk.sh, has the addresses of the index and the registry.
const (
	bridge          = "vpc"
	vpcBlock        = "10.77"
	servicesIP      = vpcBlock + ".255.1"
	indexAddress    = servicesIP + ":8080"
	registryAddress = servicesIP + ":5000"
	anyAddress      = servicesIP + ":0"
)

// createNetwork refuses any network namespace but an empty one, so that the guests have no way out.
var createNetwork = sync.OnceValue(func() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, each := range interfaces {
		if each.Flags&net.FlagUp != 0 {
			return fmt.Errorf("the interface %s is up, so this is not an empty network namespace; run the test with make test-vm", each.Name)
		}
	}
	return errors.Join(
		run("ip", "link", "set", "lo", "up"),
		// Without an address of its own, a bridge would change its address as guests come and go.
		run("ip", "link", "add", "name", bridge, "address", "02:00:00:00:00:01", "up", "type", "bridge"),
		run("ip", "address", "add", servicesIP+"/16", "dev", bridge),
	)
})

// serve answers on the test network until the context ends, and returns its URL.
func serve(ctx context.Context, address string, handler http.Handler) (string, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), nil
}

// proxyTo passes requests to a server on loopback. It keeps their Host header, which is signed.
func proxyTo(target string) http.Handler {
	// The emulator's own URLs are valid.
	parsed, _ := url.Parse(target)
	proxy := httputil.NewSingleHostReverseProxy(parsed)
	// A VM that ends during a call is nothing to log.
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
	return proxy
}

func run(args ...string) error {
	_, err := output(exec.Command(args[0], args[1:]...))
	return err
}
