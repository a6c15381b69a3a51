package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	secretWord = `(?:secret|token|password|passwd|passphrase|apikey|[_-](?:key|key_id|pass|pwd|pat))`
	// secretValue is a word, quoted or not, that does not begin with an expansion or as a flag does.
	secretValue = `(?:\\?"(?P<value>[^\s"$\x60\\][^"\\]*)|'(?P<value>[^\s'][^']*)|(?P<value>[^\s"'$\x60;&|<>()\\-][^\s"'\x60;&|<>()\\]*))`

	// A shorter credential may be an ordinary word where it stands elsewhere.
	minRepeatedSecretLength = 12
	maxSecrets              = 200
	tooManySecrets          = "has more than %d credentials; remove them"
)

var (
	secretName = regexp.MustCompile(`(?i)` + secretWord + `$`)
	// harmlessName ends like a credential's name, but is for a reference to one or for a public key.
	harmlessName  = regexp.MustCompile(`(?i)^--(secret|key)$|(public|pub|gpg|recv|ssh|kms|sort|cache|partition)[_-]key(_id)?$`)
	harmlessValue = regexp.MustCompile(`(?i)^(true|false|yes|no|none|0|1)$`)

	tokenShapes = regexp.MustCompile(`\b(?P<value>(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]|hf)_[A-Za-z0-9]{30,}|github_pat_\w{30,}|` +
		`(?:glpat|xox[abpr]|tskey)-[\w-]{16,}|sk-[\w-]{32,}|AIza[\w-]{35}|ya29\.[\w.-]{20,}|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]+)`)

	// secretPatterns find a credential by what surrounds it, or by its shape. Those that can name it come first.
	secretPatterns = []*regexp.Regexp{
		regexp.MustCompile(`(?i)(?P<name>[\w-]*` + secretWord + `)(?:=| += +|: +|\\?["'] *: *)(?:` + secretValue + `|(?P<value>-[\w+/=-]+))`),
		regexp.MustCompile(`(?i)(?:\s|^|configure +set +)(?P<name>(?:--|aws_)[\w-]*` + secretWord + `) +` + secretValue),
		regexp.MustCompile(`(?:\b(?:login|sshpass)\b[^\n;&|]*? -p *|\bwandb login +(?:--\S+ +)*|\bBearer +|(?i:authorization: *(?:basic|token) +))` + secretValue),
		regexp.MustCompile(`\becho +(?:-n +)?` + secretValue + `["']? *\|[^\n;&|]*--(?:password-stdin|with-token)`),
		regexp.MustCompile(`(?:://[^\s/:@]*:|\bcurl\b[^\n;&|]* (?:-u|--user) +["']?[^\s:]+:)(?P<value>[^\s/@$"'][^\s/@"']*)(?:@|["']?(?:\s|$))`),
		regexp.MustCompile(`://(?P<value>\w{20,})[:@]|(?i:[?&](?:sig|key|[\w-]*signature)=)(?P<value>[\w%.+/=-]+)`),
		regexp.MustCompile(`(?s)(?P<value>-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$))`),
		tokenShapes,
	}
)

// secret is where a text has a credential, and what the text calls it.
type secret struct {
	start, end int
	name       string
}

func isSecret(name, text string) bool {
	return text != "" && secretName.MatchString(name) && !harmlessName.MatchString(name) && !harmlessValue.MatchString(text)
}

// findSecrets returns the credentials in a text, in order and without overlaps.
func (f *file) findSecrets(text string) []secret {
	var found []secret
	patterns := secretPatterns
	if !strings.ContainsAny(text, " =:") {
		patterns = []*regexp.Regexp{tokenShapes}
	}
	for _, pattern := range patterns {
		for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
			var s secret
			for i, group := range pattern.SubexpNames() {
				if start, end := match[2*i], match[2*i+1]; start >= 0 && group == "name" {
					s.name = text[start:end]
				} else if start >= 0 && group == "value" {
					s.start, s.end = start, end
				}
			}
			isPort := strings.HasPrefix(text[match[0]:], "://") && text[match[1]-1] != '@'
			if s.name == "" && !isPort || isSecret(s.name, text[s.start:s.end]) {
				found = append(found, s)
			}
		}
	}
	for _, known := range f.secrets {
		for end := 0; strings.Contains(text[end:], known); {
			end += strings.Index(text[end:], known) + len(known)
			found = append(found, secret{start: end - len(known), end: end})
		}
	}
	slices.SortStableFunc(found, func(a, b secret) int { return cmp.Compare(a.start, b.start) })
	var apart []secret
	for _, s := range found {
		if last := len(apart) - 1; last >= 0 && s.start < apart[last].end {
			apart[last].end = max(apart[last].end, s.end)
		} else {
			apart = append(apart, s)
		}
	}
	return apart
}

// collectSecrets learns the file's credentials, so that one is also recognised where its context does not identify it.
func (f *file) collectSecrets(v *value) {
	var texts []string
	if strings.HasPrefix(strings.ToLower(v.path), "provider.") && (isSecret(v.key, v.scalar) || v.key == "credentials") {
		texts = append(texts, v.scalar)
	}
	for _, s := range f.findSecrets(v.scalar) {
		texts = append(texts, v.scalar[s.start:s.end])
	}
	for _, text := range texts {
		if len(text) >= minRepeatedSecretLength && !slices.Contains(f.secrets, text) {
			f.secrets = append(f.secrets, text)
		}
		if len(f.secrets) > maxSecrets {
			f.secrets = nil
			f.root.fail(tooManySecrets, maxSecrets)
			return
		}
	}
	for _, child := range v.children {
		if f.err == nil {
			f.collectSecrets(child)
		}
	}
}

// secretVariable returns the name of the environment variable, and the Terraform variable, that stand for a credential.
func (c *converter) secretVariable(name, text string) (string, expression) {
	if c.secretNames[text] == "" {
		name = strings.ToUpper(strings.ReplaceAll(strings.TrimLeft(name, "-"), "-", "_"))
		if fleet.CheckEnv(name, "") != nil {
			name = "CREDENTIAL"
		}
		for base, number := name, 2; c.hasVariable(strings.ToLower(name) + "_secret"); number++ {
			name = base + "_" + strconv.Itoa(number)
		}
		if len(c.secretNames) >= maxSecrets {
			c.root.fail(tooManySecrets, maxSecrets)
			return name, ""
		}
		c.secretNames[text] = name
	}
	name = c.secretNames[text]
	return name, c.variable(strings.ToLower(name)+"_secret", "string", "The name of the secret in "+c.cloud.secretService+" that holds "+name+".")
}

func (c *converter) noteSecret(source *value, name string, variable expression) {
	source.dropPart("now "+name+", from "+string(variable), "A credential is never copied, so nodes fetch it through secret_env. "+
		"Put it in %s, let the nodes read it, and set the Terraform variable to the secret's name.", c.cloud.secretService)
}

// withoutSecrets has a command take its credentials from secret_env. It returns nothing if a variable would not expand where one stands.
func (c *converter) withoutSecrets(source *value, command string, m *machine) string {
	secrets := c.findSecrets(command)
	if len(secrets) == 0 {
		return command
	}
	script, err := parseScript(command)
	if err != nil || len(secrets) > maxSecrets {
		source.drop(credentialAdvice)
		return ""
	}
	var quotes []string
	for _, s := range secrets {
		before, expands := quotingAt(script, s)
		if !expands {
			source.drop(credentialAdvice)
			return ""
		}
		quotes = append(quotes, before)
	}
	var result strings.Builder
	done := 0
	for i, s := range secrets {
		name, variable := c.secretVariable(s.name, command[s.start:s.end])
		m.secretEnv[name] = variable
		c.noteSecret(source, name, variable)
		result.WriteString(command[done:s.start] + strings.Replace(quotes[i], "NAME", name, 1))
		done = s.end
	}
	return result.String() + command[done:]
}

// quotingAt returns how to write the variable NAME in a secret's place.
func quotingAt(script *syntax.File, s secret) (form string, expands bool) {
	holds := func(node syntax.Node) bool {
		return int(node.Pos().Offset()) <= s.start && s.end <= int(node.End().Offset())
	}
	literalDocument := false
	syntax.Walk(script, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Redirect:
			if node.Hdoc != nil && holds(node.Hdoc) && (node.Word.Lit() == "" || strings.Contains(node.Word.Lit(), `\`)) {
				literalDocument = true
			}
		case *syntax.SglQuoted:
			if holds(node) && !node.Dollar {
				form = `'"$NAME"'`
			}
		case *syntax.Lit:
			if holds(node) {
				form = "${NAME}"
			}
		}
		return true
	})
	return form, form != "" && !literalDocument
}
