package retrytopics

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const maxTopicName = 249

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// Names gives the names of the side topics that one group keeps for one
// source topic.
type Names struct {
	Group  string
	Source string
	// Template makes each name from {group}, {topic} and {kind}, where a kind is
	// such as "dlq" or "retry.30s". Empty means [DefaultTemplate].
	Template string
}

// DefaultTemplate puts all of a group's side topics under one prefix.
const DefaultTemplate = "{group}.{topic}.{kind}"

// CheckTemplate reports why a template would not give each side topic of each
// route a name of its own.
func CheckTemplate(template string) error {
	for _, field := range []string{"{group}", "{topic}", "{kind}"} {
		if strings.Count(template, field) != 1 {
			return fmt.Errorf("%q must have %s once, as in %s", template, field, DefaultTemplate)
		}
	}
	if CheckName(Names{Group: "g", Source: "t", Template: template}.DLQ()) != nil {
		return fmt.Errorf("%q must have only letters, digits, '.', '_' and '-' around {group}, {topic} and {kind}", template)
	}
	return nil
}

// Tier returns the name of the retry topic for delay, such as
// "billing.orders.retry.30s".
func (n Names) Tier(delay time.Duration) string { return n.side("retry." + formatDelay(delay)) }

// Timer returns the name of the timer topic for one of [Timers].
func (n Names) Timer(delay time.Duration) string { return n.side("timer." + formatDelay(delay)) }

// Hold returns the name of the topic in which records wait behind a failed
// record of their key.
func (n Names) Hold() string { return n.side("hold") }

// DLQ returns the name of the dead-letter topic.
func (n Names) DLQ() string { return n.side("dlq") }

// Control returns the name of the topic that takes an operator's commands.
func (n Names) Control() string { return n.side("control") }

// TransactionalPrefix starts the transactional ids of the group's workers and
// tools, and the name of [Names.NotesGroup].
func (n Names) TransactionalPrefix() string { return n.Group + ".keyrail." }

// NotesGroup returns the name of the group, without members, whose commits hold
// the workers' notes on their partitions.
func (n Names) NotesGroup() string { return n.TransactionalPrefix() + "notes" }

func (n Names) side(kind string) string {
	if n.Template == "" {
		return n.Group + "." + n.Source + "." + kind
	}
	name := strings.Replace(n.Template, "{kind}", kind, 1)
	return strings.Replace(strings.Replace(name, "{topic}", n.Source, 1), "{group}", n.Group, 1)
}

// CheckName reports why Kafka would refuse topic as a topic's name.
func CheckName(topic string) error {
	switch {
	case !legalTopic.MatchString(topic) || topic == "." || topic == "..":
		return fmt.Errorf("%q is not a legal topic name: use letters, digits, '.', '_' and '-'", topic)
	case len(topic) > maxTopicName:
		return fmt.Errorf("topic name %q has %d characters: use at most %d", topic, len(topic), maxTopicName)
	}
	return nil
}

// formatDelay writes d in the largest unit that divides it, so that a delay
// has one name however it was typed.
func formatDelay(d time.Duration) string {
	unit, name := time.Millisecond, "ms"
	switch {
	case d == 0:
		return "0s"
	case d%time.Hour == 0:
		unit, name = time.Hour, "h"
	case d%time.Minute == 0:
		unit, name = time.Minute, "m"
	case d%time.Second == 0:
		unit, name = time.Second, "s"
	}
	return strconv.FormatInt(int64(d/unit), 10) + name
}
