//go:build acceptance

package acceptance

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// tracedApply returns the output of an apply with all that Terraform and the provider can log.
func (w workspace) tracedApply() string {
	command := w.command("apply", "-auto-approve")
	command.Env = append(command.Env, "TF_LOG=trace")
	output, err := command.CombinedOutput()
	if err != nil {
		w.Fatalf("apply: %v\n%s", err, output)
	}
	return string(output)
}

func (s *fixture) token() string {
	token, err := s.connected("printenv", "RAY_AUTH_TOKEN").Output()
	s.must(err)
	return strings.TrimSpace(string(token))
}

// requireRayRefusesStrangers calls the fixture's own control service and dashboard with no token, a wrong one and the right one.
func (s *fixture) requireRayRefusesStrangers() {
	cluster, right := s.status(), s.token()
	conn, err := grpc.NewClient(cluster.HeadAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
	s.must(err)
	defer conn.Close()
	for _, token := range []string{"", "wrong", right} {
		ctx := s.Context()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, cluster.DashboardURL+"/api/jobs/", nil)
		s.must(err)
		if token != "" {
			ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := http.DefaultClient.Do(request)
		s.must(err)
		s.must(response.Body.Close())
		code := status.Code(conn.Invoke(ctx, "/ray.rpc.autoscaler.AutoscalerStateService/GetClusterResourceState", &emptypb.Empty{}, &emptypb.Empty{}))
		served := code == codes.OK && response.StatusCode == http.StatusOK
		refused := code == codes.Unauthenticated && slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden}, response.StatusCode)
		if token == right && !served || token != right && !refused {
			s.Fatalf("with the token %q, the control service said %s and the dashboard %s", token, code, response.Status)
		}
	}
}

// requireTokenIsKept looks for it in Terraform's log, state and plan, the store, the VMs' files, Ray's logs and the process list.
func (s *fixture) requireTokenIsKept(w workspace, terraformLog string) {
	token := s.token()
	w.run(succeeds, "plan", "-out", "saved.plan")
	statusJSON, err := s.rayfleet("status", "--json", s.name)
	s.must(err)
	public := map[string]string{"Terraform's log": terraformLog, "the plan": w.run(succeeds, "show", "-json", "saved.plan"), "the status": statusJSON}
	for _, p := range s.processes() {
		public["the process list"] += p.command
	}
	for place, text := range public {
		if strings.Contains(text, token) {
			s.Errorf("the token is in %s", place)
		}
	}

	var holders []string
	for _, root := range []string{w.path, s.store, s.rayScratch()} {
		s.walk(root, func(path string, info fs.FileInfo) {
			// Terraform's directory is the user's affair, and Ray's is closed at the top.
			if private := root == s.store || path == root && root != w.path; private && info.Mode().Perm()&0o077 != 0 {
				s.Errorf("%s has the mode %s", path, info.Mode())
			}
			if !info.Mode().IsRegular() {
				return
			}
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(token)) {
				holders = append(holders, path)
			}
		})
	}
	if !slices.Equal(holders, []string{filepath.Join(s.store, "secrets", s.name, "token.json")}) {
		s.Errorf("the token is in the files %v", holders)
	}
}

// rayScratch returns the directory that has the logs of all the cluster's Ray processes.
func (s *fixture) rayScratch() string {
	gcs, _ := s.findProcess("", "gcs_server")
	env, err := gcs.Environ()
	s.must(err)
	for _, variable := range env {
		if dir, found := strings.CutPrefix(variable, "RAY_TMPDIR="); found {
			return dir
		}
	}
	s.Fatal("Ray has no RAY_TMPDIR")
	return ""
}

// walk passes over links, and over what is deleted meanwhile.
func (s *fixture) walk(root string, visit func(string, fs.FileInfo)) {
	s.must(filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if os.IsNotExist(err) {
			return nil
		}
		if err == nil && info.Mode()&fs.ModeSymlink == 0 {
			visit(path, info)
		}
		return err
	}))
}
