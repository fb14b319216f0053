package migration

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyrail/keyrail/worker"
)

// drainWhileKeysWait starts a drain while a key of each partition waits in a
// retry topic, and lets them succeed once the drain has seen them.
func (s *stage) drainWhileKeysWait(member string) {
	s.t.Helper()
	s.awaitWaitingKeys(member)
	var stdout bytes.Buffer
	drain := s.command("drain", "--yes", "--json")
	drain.Stdout = &stdout
	stderr, err := drain.StderrPipe()
	s.must(err)
	s.must(drain.Start())
	var said strings.Builder
	lines := bufio.NewScanner(io.TeeReader(stderr, &said))
	for lines.Scan() {
		if strings.HasPrefix(lines.Text(), "draining:") && strings.Contains(lines.Text(), "held record") {
			s.breakKeysFor("")
		}
	}
	if err := errors.Join(lines.Err(), drain.Wait()); err != nil || !strings.Contains(said.String(), "held record") {
		s.t.Fatalf("keyrail drain: %v\n%s", err, &said)
	}
	var report struct {
		Partitions []struct {
			Ahead int `json:"finished_above_commit"`
		}
	}
	s.must(json.Unmarshal(stdout.Bytes(), &report))
	for _, p := range report.Partitions {
		s.announced += p.Ahead
	}
}

func (s *stage) expectEachOnceInOrder() {
	s.t.Helper()
	if h := s.finish(); h.overtaken != 0 || h.repeated > s.announced {
		s.t.Errorf("%d records were reordered and %d repeated, of %d announced", h.overtaken, h.repeated, s.announced)
	}
}

// expireSideCommits does what Kafka does to the commits of topics to which a
// group has not subscribed for offsets.retention.minutes.
func (s *stage) expireSideCommits() {
	s.t.Helper()
	admin := kadm.NewClient(s.client)
	commits, err := admin.FetchOffsets(s.t.Context(), s.names.Group)
	s.must(err)
	topics := commits.Partitions()
	delete(topics, s.names.Source)
	deleted, err := admin.DeleteOffsets(s.t.Context(), s.names.Group, topics)
	s.must(err)
	s.must(deleted.Error())
}

func TestStoppingOverAndBack(t *testing.T) {
	t.Parallel()
	for name, expire := range map[string]bool{"and over again": false, "and over again a week later": true} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.startSarama("sarama")()
			stopKeyrail := s.startKeyrail("keyrail", worker.BalanceCooperative, worker.Route{})

			s.drainWhileKeysWait("keyrail")
			stopKeyrail()
			if said := s.keyrail("drain"); !strings.Contains(said, "Another consumer can take over") {
				t.Fatalf("the check said: %s", said)
			}
			s.startSarama("sarama again")()

			if expire {
				s.expireSideCommits()
			}
			s.keyrail("resume", "--yes")
			s.startKeyrail("keyrail again", worker.BalanceCooperative, worker.Route{})
			s.expectEachOnceInOrder()
		})
	}
}

func TestRollingOverAndBack(t *testing.T) {
	s := newStage(t)
	stopSarama := s.startSarama("sarama")
	stopInPlace := s.startKeyrail("in place", worker.BalanceRange, worker.Route{Order: worker.OrderPartition})

	// A partition that waits in place can go to sarama.
	s.awaitWaitingKeys("in place")
	stopInPlace()
	s.breakKeysFor("")
	stopInPlace = s.startKeyrail("in place again", worker.BalanceRange, worker.Route{Order: worker.OrderPartition})
	stopSarama()

	stopKeyrail := s.startKeyrail("keyrail", worker.BalanceRange, worker.Route{})
	stopInPlace()

	// A paused worker can share the group, even as sarama's partitions come back to it.
	s.drainWhileKeysWait("keyrail")
	worked := s.workBy("keyrail")
	s.startSarama("sarama again")()
	s.keyrail("retry-now", "--yes") // which returns once the worker has all partitions again
	s.startSarama("sarama at last")
	stopKeyrail()
	s.expectEachOnceInOrder()
	if now := s.workBy("keyrail"); now != worked {
		t.Errorf("the paused worker handled %d records", now-worked)
	}
}
