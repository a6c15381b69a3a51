package node

import (
	"bytes"
	"context"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/failover"
)

const (
	// probePort is where a head answers its standby.
	probePort     = 6391
	probePath     = "/probe"
	maxProbeBytes = 1 << 16
	peerTimeout   = 10 * time.Second
)

// answerProbes serves the standby's probes, which must carry the password, until the context ends.
func answerProbes(ctx context.Context, address, password string, answer func(context.Context, failover.Probe) (failover.Answer, error)) error {
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+probePath, func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+password)) != 1 {
			http.Error(w, "wrong password", http.StatusUnauthorized)
			return
		}
		var probe failover.Probe
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxProbeBytes)).Decode(&probe); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply, err := answer(r.Context(), probe)
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		// The standby counts an answer that is cut short as none.
		_ = json.NewEncoder(w).Encode(reply)
	})
	server := &http.Server{Addr: address, Handler: routes, ReadTimeout: peerTimeout, WriteTimeout: peerTimeout}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.ListenAndServe()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("answering the standby's probes: %w", err)
}

// peerClient implements failover.Peer.
type peerClient struct {
	client   *http.Client
	password string
}

// newPeerClient ignores the environment's HTTP proxy, which must not see the password.
func newPeerClient(password string) peerClient {
	return peerClient{client: &http.Client{Transport: &http.Transport{}}, password: password}
}

func (p peerClient) Probe(ctx context.Context, ip string, probe failover.Probe) (answer failover.Answer, _ error) {
	body, err := json.Marshal(probe)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+net.JoinHostPort(ip, strconv.Itoa(probePort))+probePath, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", "Bearer "+p.password)
	response, err := p.client.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(response.Body, maxProbeBytes)); err != nil {
		return answer, err
	}
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(body))
	}
	err = json.Unmarshal(body, &answer)
	return answer, err
}
