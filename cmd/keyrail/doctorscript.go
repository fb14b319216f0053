package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

const scriptHead = `#!/bin/sh
# The topics and ACLs that keyrail needs, for a Kafka administrator to run. The
# script's arguments go to each tool, as in: sh FILE --command-config admin.properties
set -e
`

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_.,:=/@-]+$`)

// A script is shell commands. What doctor does not know is a variable, and the
// script stops before its first command unless all of those are set.
type script struct {
	brokers     string
	asks, lines []string
	err         error
}

// script returns the commands for the topics that are not known to be ready, and
// for the ACLs. A creator's are left out unless one is named.
func (o *doctorOptions) script(c checkup) (string, error) {
	s := script{brokers: strings.Join(o.brokers, ",")}
	s.addTopics(c.Topics)
	for i, role := range roles {
		acls := slices.DeleteFunc(slices.Clone(c.ACLs), func(a aclRow) bool { return a.Role != role.name })
		principal := o.principals[i]
		if principal == "" && role.name == "worker" && o.login.user != "" {
			principal = "User:" + o.login.user
		}
		switch {
		case principal != "":
			s.addACLs(role.name, s.quote(principal), acls)
		case role.name != "creator" && len(acls) > 0:
			s.addACLs(role.name, s.ask(strings.ToUpper(role.name)+"_PRINCIPAL", "the User:NAME "+role.who), acls)
		}
	}
	return scriptHead + strings.Join(append(s.asks, s.lines...), "\n") + "\n", s.err
}

func (s *script) addTopics(topics []topicRow) {
	var sources []string
	for _, t := range topics {
		if t.State == admin.TopicExists {
			continue
		}
		if !slices.Contains(sources, t.Source) {
			sources = append(sources, t.Source)
			s.lines = append(s.lines, "", "# The side topics of "+t.Source) // a legal topic name
		}
		topic := "--topic=" + s.quote(t.Name)
		words := []string{topic, fmt.Sprint("--partitions=", t.Partitions), fmt.Sprint("--replication-factor=", t.Replicas)}
		if t.State == admin.TopicTooSmall {
			s.run("kafka-topics.sh", "--alter", words[:2])
			continue
		}
		if t.Partitions == 0 {
			ask := func(variable, what string) string {
				return s.ask(fmt.Sprint(variable, len(sources)), what+" of "+t.Source)
			}
			words = []string{
				topic, "--partitions=" + ask("PARTITIONS_", "the partition count"),
				"--replication-factor=" + ask("REPLICAS_", "the replication factor"),
				"--config=min.insync.replicas=" + ask("MIN_INSYNC_", "min.insync.replicas"),
			}
		}
		for _, setting := range t.settings() {
			words = append(words, "--config="+s.quote(setting))
		}
		s.run("kafka-topics.sh", "--create --if-not-exists", words)
	}
}

// addACLs takes the principal as a word of the shell.
func (s *script) addACLs(role, principal string, acls []aclRow) {
	for len(acls) > 0 {
		first := acls[0]
		words := []string{"--allow-principal=" + principal, "--resource-pattern-type=" + first.Pattern}
		for _, op := range first.Operations {
			words = append(words, "--operation="+op)
		}
		var purposes []string
		acls = slices.DeleteFunc(acls, func(a aclRow) bool {
			if !sameGrant(a, first) {
				return false
			}
			words, purposes = append(words, "--"+a.Resource+"="+s.quote(a.Name)), append(purposes, a.Purpose)
			return true
		})
		comment := fmt.Sprintf("# For the %s to %s", role, strings.Join(slices.Compact(purposes), "; "))
		if first.Optional {
			comment += " (optional)"
		}
		s.lines = append(s.lines, "", comment)
		s.run("kafka-acls.sh", "--add", words)
	}
}

func (s *script) run(tool, action string, words []string) {
	s.lines = append(s.lines, fmt.Sprintf(`%s --bootstrap-server=%s "$@" %s \`, tool, s.quote(s.brokers), action), "  "+strings.Join(words, " "))
}

// ask returns the word for a variable. what must have no character that is special in double quotes.
func (s *script) ask(variable, what string) string {
	if line := fmt.Sprintf(`: "${%s:?set it to %s}"`, variable, what); !slices.Contains(s.asks, line) {
		s.asks = append(s.asks, line)
	}
	return `"$` + variable + `"`
}

// quote returns text as one word of the shell.
func (s *script) quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	if show.Text(text) != text {
		s.err = fmt.Errorf("%q has a character that cannot be printed in a script: use --json", text)
	}
	return show.ShellQuote(text)
}
