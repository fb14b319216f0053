package main

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keyrail/keyrail/retrytopics/admin"
)

func TestSecuredRouteWorksWithThePrintedScript(t *testing.T) {
	t.Parallel()
	for _, template := range []string{"{group}.{topic}.{kind}", "side.{kind}.{topic}-{group}"} {
		t.Run(template, func(t *testing.T) {
			t.Parallel()
			g := startGuarded(t)
			names, operatorName := g.route("--side-topic-template", template), rand.Text()
			route := append(slices.Clone(names), "--retry", "200ms")
			worker, operator := g.enrol(rand.Text(), saslSHA512), g.enrol(operatorName, saslSHA256)

			asking := startWith(t, []string{"doctor", "--commands", "--operator-principal", "User:" + operatorName}, route, worker)
			asking.expectExit(t, exitFailure)
			commands, err := interpret(t, asking.stdout.String(), "PARTITIONS_1=1", "REPLICAS_1=1", "MIN_INSYNC_1=1")
			noError(t, err)
			g.apply(commands)
			expectNothingWrong(t, runDoctor(t, 0, route, worker))

			var fixed atomic.Bool
			calls := make(chan string, 100)
			url := startService(t, func(_ *http.Request, body string) int {
				failing := body == "bad" && !fixed.Load()
				if calls <- body; failing {
					return http.StatusInternalServerError
				}
				return http.StatusOK
			})
			expectCalls := func(values ...string) {
				t.Helper()
				for _, want := range values {
					if got := receive(t, calls, "a call"); got != want {
						t.Fatalf("a call with %q, want %q", got, want)
					}
				}
			}
			g.send("a:bad", "a:held")
			run := startWith(t, []string{"run", "--webhook", url}, route, worker)
			expectCalls("bad", "bad", "held")
			expectNothingWrong(t, runDoctor(t, 0, route, worker))

			operate := func(line string, want ...string) {
				t.Helper()
				c := startWith(t, strings.Fields(line), names, operator)
				c.expectExit(t, 0)
				expectText(t, c.stdout.String(), want...)
			}
			g.send("b:bad")
			expectCalls("bad", "bad")
			g.awaitLetters(names, operator, 2)
			operate("status --key b", "dead letter")
			operate("pause --yes")
			fixed.Store(true)
			operate("dlq summary", "500")
			operate("dlq replay --key b --yes")
			expectCalls("bad")
			operate("dlq skip --key a --yes")
			operate("resume --yes")
			operate("retry-now --yes")
			operate("drain --yes")
			run.stop()
			run.expectExit(t, 0)
			operate("seek --partition 0 --to earliest --yes")
			g.awaitCommit(0)
			if log := run.stderr.String(); strings.Contains(log, "AUTHORIZATION") || strings.Contains(log, "grant ") {
				t.Error("the worker lacked a right")
			}
		})
	}
}

func (g *guarded) awaitLetters(names, operator []string, count int) {
	poll(g.t, "the dead letters", func() bool {
		c := startWith(g.t, []string{"dlq", "export"}, names, operator)
		c.expectExit(g.t, 0)
		return strings.Count(c.stdout.String(), "\n") == count
	})
}

func expectNothingWrong(t *testing.T, c checkup) {
	t.Helper()
	for _, f := range c.Findings {
		if f.Verdict != admin.Fine {
			t.Errorf("doctor finds %+v", f)
		}
	}
}

func TestSecuredDoctorMissesNoRight(t *testing.T) {
	t.Parallel()
	g := startGuarded(t)
	output := g.topic + "-copies"
	_, err := g.admin.CreateTopic(t.Context(), 1, 1, nil, output)
	noError(t, err)
	route, creatorName := g.route("--retry", "1s", "--forward", output), rand.Text()
	creator := g.enrol(creatorName, saslSHA256)
	acls := runDoctor(t, exitFailure, route, creator).ACLs
	g.allow(creatorName, acls, "creator")
	startWith(t, []string{"topics", "create", "--yes"}, route, creator).expectExit(t, 0)

	for i, a := range acls {
		for j, op := range a.Operations {
			if a.Role != "worker" {
				continue
			}
			fewer, user := slices.Clone(acls), rand.Text()
			fewer[i].Operations = slices.Delete(slices.Clone(a.Operations), j, j+1)
			flags := g.enrol(user, saslSHA256)
			g.allow(user, fewer, "worker")
			t.Run(a.Purpose+" without "+op, func(t *testing.T) {
				status, verdict := 0, admin.Warning
				if !a.Optional {
					status, verdict = exitFailure, admin.Problem
					startWith(t, []string{"run"}, route, flags).expectExit(t, exitFailure)
				}
				c := runDoctor(t, status, route, flags)
				expectFinding(t, c, verdict, a.Name, "grant "+op)
				c.Findings = slices.DeleteFunc(c.Findings, func(f finding) bool { return strings.Contains(f.Subject, a.Name) })
				expectNothingWrong(t, c)
			})
		}
	}
}

func TestSecuredDoctorTellsWhetherAWorkerCanCreateItsTopics(t *testing.T) {
	t.Parallel()
	g := startGuarded(t)
	user, route := rand.Text(), g.route()
	flags := g.enrol(user, saslSHA256)
	acls := runDoctor(t, exitFailure, route, flags).ACLs
	g.allow(user, acls, "worker")
	expectFinding(t, runDoctor(t, exitFailure, route, flags), admin.Problem, ".dlq", "grant Create")
	create := startWith(t, []string{"topics", "create", "--dry-run"}, route, flags)
	create.expectExit(t, exitFailure)
	expectText(t, create.stderr.String(), "grant Create", "nothing was changed")

	g.allow(user, acls, "creator")
	c := runDoctor(t, 0, route, flags)
	expectNothingWrong(t, c)
	expectFinding(t, c, admin.Fine, ".dlq", "a worker will create it")

	topics, err := g.admin.ListTopics(t.Context())
	noError(t, err)
	groups, err := g.admin.ListGroups(t.Context())
	noError(t, err)
	transactions, err := g.admin.ListTransactions(t.Context(), nil, nil)
	noError(t, err)
	for _, name := range slices.Concat(topics.Names(), groups.Groups(), transactions.TransactionalIDs()) {
		if strings.Contains(name, g.group) {
			t.Errorf("doctor made %s", name)
		}
	}
}
