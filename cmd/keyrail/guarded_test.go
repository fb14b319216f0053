package main

import (
	"crypto/rand"
	"encoding/json"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A guarded is a new group and topic on a cluster with TLS, SCRAM and an
// authorizer: kfake or, with the integration tag, Kafka.
type guarded struct {
	t            *testing.T
	root         *kgo.Client // has all rights
	admin        *kadm.Client
	listener     []string
	group, topic string
}

func newGuarded(t *testing.T, root *kgo.Client, listener []string) *guarded {
	id := rand.Text()[:8]
	g := &guarded{t, root, kadm.NewClient(root), listener, "billing-" + id, "orders-" + id}
	_, err := g.admin.CreateTopic(t.Context(), 1, 1, nil, g.topic)
	noError(t, err)
	return g
}

func (g *guarded) route(more ...string) []string {
	return append([]string{"--group", g.group, "--topic", g.topic}, more...)
}

func (g *guarded) setPassword(user string, m kadm.ScramMechanism, password string) {
	altered, err := g.admin.AlterUserSCRAMs(g.t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: m, Iterations: 4096, Password: password}})
	noError(g.t, err)
	noError(g.t, altered.Error())
}

// enrol makes a user with no rights and returns its flags, of which the last is its password's file.
func (g *guarded) enrol(user string, m mechanism) []string {
	g.setPassword(user, map[mechanism]kadm.ScramMechanism{saslSHA256: kadm.ScramSha256, saslSHA512: kadm.ScramSha512}[m], hushed)
	poll(g.t, "the user", func() bool {
		users, err := g.admin.DescribeUserSCRAMs(g.t.Context(), user)
		return err == nil && len(users[user].CredInfos) > 0
	})
	return slices.Concat(g.listener, passwordFlags(g.t, m, user, hushed))
}

// send writes records, each given as "key:value", to the source.
func (g *guarded) send(records ...string) {
	for _, record := range records {
		key, value, _ := strings.Cut(record, ":")
		noError(g.t, g.root.ProduceSync(g.t.Context(), &kgo.Record{Topic: g.topic, Key: []byte(key), Value: []byte(value)}).FirstErr())
	}
}

func (g *guarded) awaitCommit(offset int64) {
	poll(g.t, "the commit", func() bool {
		commits, err := g.admin.FetchOffsets(g.t.Context(), g.group)
		return err == nil && commits[g.topic][0].At == offset
	})
}

func runDoctor(t *testing.T, status int, flags ...[]string) (c checkup) {
	t.Helper()
	run := startWith(t, []string{"doctor", "--json"}, slices.Concat(flags...))
	run.expectExit(t, status)
	noError(t, json.Unmarshal([]byte(run.stdout.String()), &c))
	if c.OK != (status == 0) {
		t.Errorf("ok is %v with the exit status %d", c.OK, status)
	}
	return c
}

// allow grants the ACLs of some roles to a user.
func (g *guarded) allow(user string, acls []aclRow, roles ...string) {
	var creations []kmsg.CreateACLsRequestCreation
	for _, a := range acls {
		if slices.Contains(roles, a.Role) {
			creations = append(creations, g.creations("User:"+user, a.Resource, a.Pattern, []string{a.Name}, a.Operations)...)
		}
	}
	g.createACLs(creations)
}

func (g *guarded) creations(principal, resource, pattern string, names, operations []string) (list []kmsg.CreateACLsRequestCreation) {
	c := kmsg.CreateACLsRequestCreation{Principal: principal, Host: "*", PermissionType: kmsg.ACLPermissionTypeAllow}
	noError(g.t, c.ResourceType.UnmarshalText([]byte(resource)))
	noError(g.t, c.ResourcePatternType.UnmarshalText([]byte(pattern)))
	for _, c.ResourceName = range names {
		for _, op := range operations {
			noError(g.t, c.Operation.UnmarshalText([]byte(op)))
			list = append(list, c)
		}
	}
	return list
}

// createACLs returns once the broker knows the last of them.
func (g *guarded) createACLs(creations []kmsg.CreateACLsRequestCreation) {
	resp, err := (&kmsg.CreateACLsRequest{Creations: creations}).RequestWith(g.t.Context(), g.root)
	noError(g.t, err)
	for _, r := range resp.Results {
		if r.ErrorCode != 0 {
			g.t.Fatalf("an ACL is refused with the code %d", r.ErrorCode)
		}
	}
	c := creations[len(creations)-1]
	poll(g.t, "the ACLs", func() bool {
		found, err := (&kmsg.DescribeACLsRequest{
			ResourceType: c.ResourceType, ResourceName: &c.ResourceName, ResourcePatternType: c.ResourcePatternType,
			Principal: &c.Principal, Operation: c.Operation, PermissionType: c.PermissionType,
		}).RequestWith(g.t.Context(), g.root)
		return err == nil && len(found.Resources) > 0
	})
}

// interpret runs doctor's script in a shell, and returns the words of each command.
func interpret(t *testing.T, script string, variables ...string) (commands [][]string, err error) {
	shell := exec.CommandContext(t.Context(), "sh", "-c", `show() { printf '%s\t' "$@"; echo; }
alias kafka-topics.sh='show kafka-topics.sh' kafka-acls.sh='show kafka-acls.sh'
`+script)
	shell.Env, shell.Dir = variables, t.TempDir()
	out, err := shell.Output()
	for line := range strings.Lines(string(out)) {
		commands = append(commands, strings.Split(strings.TrimSuffix(line, "\t\n"), "\t"))
	}
	return commands, err
}

// apply does what Kafka's tools would do with the commands.
func (g *guarded) apply(commands [][]string) {
	for _, words := range commands {
		f := pflag.NewFlagSet(words[0], pflag.ContinueOnError)
		for _, name := range []string{"create", "if-not-exists", "add"} {
			f.Bool(name, false, "")
		}
		given := map[string][]string{}
		for name := range strings.FieldsSeq("bootstrap-server partitions replication-factor config allow-principal resource-pattern-type operation topic group transactional-id") {
			f.Func(name, "", func(value string) error { given[name] = append(given[name], value); return nil })
		}
		noError(g.t, f.Parse(words[1:]))
		if words[0] == "kafka-acls.sh" {
			var creations []kmsg.CreateACLsRequestCreation
			for _, resource := range resourceFlags {
				creations = append(creations, g.creations(given["allow-principal"][0], resource, given["resource-pattern-type"][0], given[resource], given["operation"])...)
			}
			g.createACLs(creations)
			continue
		}
		configs := map[string]*string{}
		for key, value := range splitPairs(given["config"]) {
			configs[key] = &value
		}
		partitions, _ := strconv.Atoi(given["partitions"][0])
		replicas, _ := strconv.Atoi(given["replication-factor"][0])
		_, err := g.admin.CreateTopic(g.t.Context(), int32(partitions), int16(replicas), configs, given["topic"][0])
		noError(g.t, err)
	}
}
