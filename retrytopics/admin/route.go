package admin

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
)

// A Route is one group's work on one source topic, as an operator sees it. Its
// methods need only Kafka: no worker has to be reachable.
type Route struct {
	// Client must have only options for connecting.
	Client *kgo.Client
	Names  retrytopics.Names
}
