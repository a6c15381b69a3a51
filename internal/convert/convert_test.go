package convert

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the expected configurations in testdata")

const (
	awsStart = "cluster_name: test\nprovider: {type: aws, region: us-west-2}\n"
	gcpStart = "cluster_name: test\nprovider: {type: gcp, region: us-west1}\n"
)

// samples returns the cluster files in testdata, by their paths without the extension.
func samples(t testing.TB) map[string]string {
	t.Helper()
	paths, err := filepath.Glob("testdata/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d samples: %v", len(paths), err)
	}
	sources := map[string]string{}
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		sources[strings.TrimSuffix(path, ".yaml")] = string(source)
	}
	return sources
}

func mustConvert(t *testing.T, source string) Result {
	t.Helper()
	result, err := Convert(strings.NewReader(source))
	if err != nil {
		t.Fatalf("%v, for:\n%s", err, source)
	}
	return result
}

func TestSamples(t *testing.T) {
	for path, source := range samples(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			got := mustConvert(t, source).HCL
			if *update {
				if err := os.WriteFile(path+".tf", []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path + ".tf")
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("run with -update if this is meant:\n%s", diff)
			}
		})
	}
}

func TestAnEditorsEncodingChangesNothing(t *testing.T) {
	source := samples(t)["testdata/aws-typical"]
	windows := "\ufeff" + strings.ReplaceAll(source, "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune(windows)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, saved := range map[string]string{"BOM and CRLF": windows, "UTF-16": string(wide), "an empty last document": source + "---\n"} {
		if diff := cmp.Diff(mustConvert(t, source), mustConvert(t, saved)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestSettings(t *testing.T) {
	start := func(command string) string { return awsStart + fmt.Sprintf("head_start_ray_commands: [%q]", command) }
	for name, test := range map[string]struct{ source, has, lacks string }{
		"the first merged mapping wins": {awsStart + "metadata: {a: &a {InstanceType: a1.large}, b: &b {InstanceType: b1.large}}\nhead_node: {<<: [*a, *b]}", `"a1.large"`, "b1.large"},
		"a key wins over a later merge": {awsStart + "head_node: {InstanceType: a1.large, <<: {InstanceType: b1.large}}", "line 3: head_node.InstanceType", "b1.large"},
		"the only type is the head":     {awsStart + "available_node_types: {box: {node_config: {InstanceType: a1.large}}}", "run_tasks", "rayfleet_worker_group"},
		"a template asks for the type":  {gcpStart + "head_node: {sourceInstanceTemplate: big}", "var.instance_type_of_head", ""},
		"a name with accents":           {"cluster_name: Équipe / Été\nprovider: {type: AWS}", `= "equipe-ete"`, ""},
		"a step that also stops Ray":    {start("ray stop || mount /a; ray start"), "a step that starts or stops Ray", "mount /a"},
		"more flags from a variable":    {start("ray start --head $MORE"), "(an argument)", ""},
		"never idle":                    {awsStart + "idle_timeout_minutes: .inf", `"876000h"`, ""},
		"half a minute idle":            {awsStart + "idle_timeout_minutes: 0.5", `"30s"`, ""},
		"no limit":                      {awsStart + "max_workers: 999_999_999", "max_workers = 1000000", ""},
		"a Ray of any patch":            {awsStart + "setup_commands: ['pip install ray==2.53.*']", "ray==2.53.*", "ray_version"},
		"an old release candidate":      {awsStart + "setup_commands: ['pip install ray[tune]==2.0.0rc1 x']", "ray[tune]==2.54.0 x", "rc1"},
		"labels as JSON":                {start(`ray start --labels '{"a": "b"}'`), `{ a = "b" }`, ""},
		"escaped quotes":                {start(`ray start --resources="{\"a\": 2}"`), `{ a = 2 }`, ""},
		"continued lines":               {start("env A='b c' \\\n ray start \\\n --temp-dir /t"), `["--temp-dir=/t"]`, "surrounds"},
		"a repeated flag":               {start("ray start --port=1 --port=6379"), "(--port)", "--port=1"},
		"a wrapped start":               {start("if true; then nohup $HOME/bin/ray start --num-cpus 3; fi"), "CPU = 3", "nohup"},
		"a hidden start":                {start("bash -c 'ray start --head'"), "No plain ray start", "bash -c"},
		"a script that starts Ray":      {start("./launch.sh"), "No plain ray start", "launch.sh"},
		"an amount that is no number":   {start("ray start --num-cpus=nan --num-gpus=inf"), "(--num-gpus)", "CPU = NaN"},
		"a comment in the preparation":  {start("mkdir /a # first\nulimit -c 0\nmkdir /b && ray start"), `"mkdir /a; mkdir /b"`, "ulimit -c"},
		"Docker's own templates":        {awsStart + `setup_commands: ["docker ps --format '{{.ID}}'"]`, "{{.ID}}", "placeholder"},
		"a placeholder in a command":    {awsStart + `setup_commands: ["pip install {{ wheel }}"]`, "placeholder", ""},
		"another Python's pip":          {awsStart + "setup_commands: [/v/bin/pip install a]", "set activate", ""},
		"an activated environment":      {awsStart + "setup_commands: ['. /v/bin/activate && pip install a']", "set activate", ""},
		"a directory to start in":       {start("cd /app && ray start"), `activate = "cd /app"`, ""},
		"an upper bound on Ray":         {awsStart + `setup_commands: ['pip install "ray[tune]>=2.3,<2.10"']`, "replace the Ray", ""},
		"a removed Ray":                 {awsStart + "setup_commands: [pip uninstall -y ray]", "replace the Ray", ""},
		"other packages' versions":      {awsStart + `setup_commands: ['pip install "ray>=2" xarray~=1.0', pip uninstall -y ray-cpp]`, "xarray", "replace the Ray"},
		"no name":                       {"provider: {type: aws}", `= "default"`, ""},
		"Compute Engine's defaults":     {gcpStart + "head_node: {scheduling: {onHostMaintenance: MIGRATE, automaticRestart: true}}", "", "scheduling"},
		"an image given twice":          {awsStart + "docker: {image: a, head_image: a, worker_image: a, pull_before_run: false}", `image = "a"`, "Not carried over"},
		"an image by its alias":         {awsStart + "max_workers: 0\nhead_node: {ImageId: latest_dlami}", "line 4: head_node.ImageId", "the image, which"},
		"docker on the head's type":     {awsStart + "available_node_types: {a: {docker: {worker_image: b}}}", "No node uses it", "no such setting"},
		"a head with GPUs":              {awsStart + "head_node: {InstanceType: g5.xlarge}", "run_tasks", "gpu_image"},
		"a market in capitals":          {awsStart + "worker_nodes: {InstanceMarketOptions: {MarketType: Spot}}", "wrong letter case, and is read as spot", "Not carried over"},
		"a type in capitals":            {awsStart + "head_node: {InstanceType: M5.Large}", `"m5.large"`, "M5"},
		"a key in capitals":             {awsStart + "Max_Workers: 7", "wrong letter case, and is read as max_workers", "Ray's default of"},
		"a head's name in capitals":     {awsStart + "head_node_type: Box\navailable_node_types: {box: {max_workers: 0}}", "The value is in the wrong letter case, and is read as box", ""},
		"a machine type's path":         {gcpStart + "head_node: {machineType: zones/a/machineTypes/e2-small}", `"e2-small"`, "letter case"},
		"a flag with a unit":            {start("ray start --object-store-memory=2G"), "is 2G, which has a unit; write a plain number of bytes", ""},
		"a key with a line break":       {awsStart + `"a\nb": 1`, `line 3: "a\nb"`, ""},
	} {
		got := mustConvert(t, test.source).HCL
		if !strings.Contains(got, test.has) || test.lacks != "" && strings.Contains(got, test.lacks) {
			t.Errorf("%s: want %q and not %q in:\n%s", name, test.has, test.lacks, got)
		}
	}
}

func TestInvalidFilesAreRejected(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 8))
	}
	for _, test := range []struct{ source, want string }{
		{"# nothing\n", "it is empty"},
		{"- a\n", "line 1: this is not a cluster file"},
		{awsStart + "---\n" + gcpStart, "line 3: a second YAML document"},
		{awsStart + "docker:\n\timage: a\n", "line 4 is not valid YAML: found character that cannot start any token; it has a tab"},
		{awsStart + "docker: *missing\n", "line 3 is not valid YAML"},
		{awsStart + "# caf\xe9\n", "line 3 is in another encoding than UTF-8; save the file as UTF-8"},
		{"cluster_name: a\nprovider:\n  type: azure\n", `line 3: provider.type is "azure", and only aws and gcp`},
		{"cluster_name: a\n", "provider.type is missing"},
		{"apiVersion: ray.io/v1\nkind: RayCluster\n---\nkind: Service\n", "line 1: this is a Kubernetes manifest"},
		{awsStart + "max_workers: {{ workers }}\n", "line 3: max_workers has a placeholder"},
		{awsStart + "max_workers: ${WORKERS}\n", "line 3: max_workers has a placeholder"},
		{awsStart + "max_workers: {workers}\n", "line 3: max_workers has a placeholder"},
		{awsStart + "head_node:\n  ImageId: <your AMI>\n", "line 4: head_node.ImageId has a placeholder"},
		{awsStart + "head_node: $HEAD_NODE\n", "line 3: head_node has a placeholder"},
		{awsStart + "{% if gpu %}\nmax_workers: 1\n{% endif %}\n", "line 3 has a placeholder"},
		{awsStart + "docker:\n  image: {{ registry }}/ray\n", "line 4 has a placeholder"},
		{awsStart + "head_start_ray_commands:\n  - ray start --port={{ port }}\n", "line 4: head_start_ray_commands[0] has a placeholder"},
		{awsStart + "max_workers: !ENV WORKERS\n", "line 3: max_workers has a YAML tag"},
		{awsStart + "max_workers: many\n", "line 3: max_workers must be a number"},
		{awsStart + "head_node: {BlockDeviceMappings: [{Ebs: {VolumeSize: 100GB}}]}", "VolumeSize is 100GB, which has a unit; write a plain number of GiB"},
		{gcpStart + "head_node: {resources: {memory: 8 Gi}}", "memory is 8 Gi, which has a unit; write a plain number of bytes"},
		{awsStart + "idle_timeout_minutes: 1h", "is 1h, which has a unit; write a plain number of minutes"},
		{awsStart + "idle_timeout_minutes: 0,5", "is 0,5, which has a separator"},
		{"a\x00:\x00 \x00b\x00", "line 1 is in another encoding than UTF-8"},
		{awsStart + "max_workers: 1.5\n", "line 3: max_workers must be a whole number"},
		{awsStart + "setup_commands:\n  - echo a: b\n", "line 4: setup_commands[0] must be one value"},
		{awsStart + "docker: [a]\n", "line 3: docker must be keys with values"},
		{awsStart + "min_workers: 3\nworker_nodes: {InstanceType: a1.large}\n", "min_workers add up to 3"},
		{awsStart + "head_node_type: c\navailable_node_types: {a: {max_workers: 1}}\n", "line 3: head_node_type is not among"},
		{awsStart + "available_node_types: {a: {max_workers: 1}, b: {max_workers: 1}}\n", "there is no head_node_type"},
		{gcpStart + "head_node: {acceleratorType: v4-8}\n", "line 3: head_node is a TPU"},
		{"```yaml\n" + awsStart + "```\n", "line 1 is a Markdown fence"},
		{"max_workers:\u00a02\n" + awsStart, "line 1 has a non-breaking space"},
		{awsStart + "head_node_type: {name: a, instance_type: a1.large}\n", "line 3: head_node_type describes a machine"},
		{awsStart + "setup_commands:\n  common: [a]\n", "line 3: setup_commands must be a list"},
		{awsStart + "head_node: {<<: 1}\n", "line 3: << merges only mappings"},
		{awsStart + "a: &a [*a]\n", "line 3"},
		{awsStart + "setup_commands: [" + strings.Repeat("a|", maxValueBytes) + "]", "line 3: setup_commands[0] is longer than 64 KiB"},
		{awsStart + bomb, "exceeds 8 MiB"},
		{awsStart + strings.Repeat("#", maxFileBytes), "larger than 1 MiB"},
	} {
		if _, err := Convert(strings.NewReader(test.source)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("want %q and got %v, for:\n%.300s", test.want, err, test.source)
		}
	}
}

func TestCredentialsAreNeverCopied(t *testing.T) {
	sources := []string{
		samples(t)["testdata/aws-credentials"],
		gcpStart + "head_node: {labels: {api_token: hush}}\ndocker: {image: 'https://me:hush@example.com/ray'}",
		"cluster_name: a\nprovider: {type: gcp, gcp_credentials: {type: service_account, credentials: hush}}",
	}
	for _, command := range []string{
		"export AWS_SECRET_ACCESS_KEY=/hush", `export PGPASSWORD="a hush"`, "MY_PASS='hush$1' ./run", `echo "export API_KEY=\"hush\"" >> f`,
		"aws configure set aws_secret_access_key hush", "docker login -u me -p hush example.com", "echo hush | docker login --password-stdin",
		"wandb login --relogin hush", "huggingface-cli login --token hush", "tool --api-key=-hush", `curl -H "Authorization: Bearer hush" x`,
		"curl -u me:hush https://example.com", "wget 'https://example.com/a?b=1&sig=hush'", `echo '{"private_key": "hush"}' > f`,
		"use ghp_hush" + strings.Repeat("0", 32), "git clone https://hush" + strings.Repeat("0", 32) + "@example.com/a",
		"echo '-----BEGIN RSA PRIVATE KEY-----\nhush\n-----END RSA PRIVATE KEY-----' > f", "true # TOKEN=hush", "TOKEN=hush; (",
	} {
		sources = append(sources, awsStart+fmt.Sprintf("setup_commands: [%q]", command),
			awsStart+fmt.Sprintf("head_start_ray_commands: [%q, ray start]", command))
	}
	for _, source := range sources {
		if result := mustConvert(t, source); strings.Contains(result.HCL+result.Notes.String(), "hush") {
			t.Errorf("a credential was copied from:\n%s\nto:\n%s", source, result.HCL)
		}
	}
}

func TestWhatOnlyResemblesACredentialIsKept(t *testing.T) {
	for _, command := range []string{
		"export TOKENIZERS_PARALLELISM=false USE_TOKEN=1 HF_TOKEN=$OTHER", "mkdir -p /a && docker run -p 80:80 b",
		"aws ecr get-login-password --region a | docker login --username AWS --password-stdin b",
		"aws secretsmanager get-secret-value --secret-id arn:aws:secretsmanager:a:1:secret:b", "gcloud secrets versions access 1 --secret=a",
		"apt-key adv --keyserver hkp://example.com:80 --recv-key 1234", "pip install git+ssh://git@example.com/a.git@v1",
		"aws s3api get-object --bucket a --key b c", "sort --key=2 a", "gcloud auth activate-service-account --key-file=/a.json",
	} {
		if got := mustConvert(t, awsStart+fmt.Sprintf("setup_commands: [%q]", command)).HCL; !strings.Contains(got, command) {
			t.Errorf("%q is not in:\n%s", command, got)
		}
	}
}
