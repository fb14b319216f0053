package retrytopics

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

const maxTopicName = 249

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// Names gives the names of the side topics that one group keeps for one
// source topic.
type Names struct {
	Group  string
	Source string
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

func (n Names) side(suffix string) string { return n.Group + "." + n.Source + "." + suffix }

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
