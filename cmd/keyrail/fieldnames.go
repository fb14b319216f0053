package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// flagOf has the flag for each field of [worker.Config] and [worker.Route], and
// for each constant, that the library's errors speak of.
var flagOf = map[string]string{
	"Brokers": "--brokers", "Group": "--group", "SideTopicTemplate": "--side-topic-template", "Routes": "the list of routes",
	"SharedConcurrency": "--shared-concurrency", "Broadcast": "--broadcast", "Balancer": "--balancer",
	"SessionTimeout": "--session-timeout", "DrainTimeout": "--drain-timeout", "CheckpointInterval": "--checkpoint-interval",
	"MaxBufferedBytes": "--max-buffered-bytes", "MaxWaitingKeys": "--max-waiting-keys", "MaxRecordBytes": "--max-record-bytes",

	"Topic": "--topic", "Outputs": "--forward", "Filter": "--filter", "MaxAge": "--max-age", "Concurrency": "--concurrency",
	"Priority": "--priority", "RateLimit.PerSecond": "--rate-limit", "RateLimit.WholeGroup": "--rate-limit-scope group",
	"Order": "--order", "Timeout": "--timeout", "Delay": "--delay", "Scheduled": "--scheduled", "AllowDefer": "--allow-defer",
	"Horizon": "--horizon", "AtMostOnce": "--at-most-once", "Retry": "--retry", "SideTopics": "--side-topics", "Park": "--park",
	"DeadLetterRetention": "--dead-letter-retention", "SkipFailed": "--skip-failed", "DisableOutageGuard": "--disable-outage-guard",
	"Fuse.DeadLetters": "--fuse-dead-letters", "Fuse.Ratio": "--fuse-ratio", "Ratio": "--fuse-ratio", "Fuse.Window": "--fuse-window",

	"OrderKey": "--order key", "OrderPartition": "--order partition", "OrderNone": "--order none",
	"AllSideTopics": "--side-topics all", "DeadLetterOnly": "--side-topics dlq", "NoSideTopics": "--side-topics none",
}

var (
	goName     = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b[A-Z]\w*(\.[A-Z]\w*)*`)
	routeIndex = regexp.MustCompile(`^Config\.Routes\[(\d+)\]\.`)
	goPhrases  = strings.NewReplacer(
		", or zero for the default", "",
		"set SideTopics to ", "use ",
		"SideTopics are named after the group and the topic, so rename the group", "Group is part of the side topics' names, so rename it",
	)
)

// inFlags returns the text of a library's error with flags in place of Go's names.
func inFlags(text string, flags map[string]string) error {
	return errors.New(goName.ReplaceAllStringFunc(goPhrases.Replace(text), func(name string) string {
		if flag, ok := flags[strings.TrimPrefix(name, "Config.")]; ok {
			return flag
		}
		return name
	}))
}

// translate returns an error of [worker.New] in the words that the user typed.
func (routes routeSet) translate(err error) error {
	text := err.Error()
	match := routeIndex.FindStringSubmatch(text)
	if match == nil {
		return inFlags(text, flagOf)
	}
	i, _ := strconv.Atoi(match[1])
	return routes[i].explain(inFlags(text[len(match[0]):], flagOf))
}
