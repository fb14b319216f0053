package admin

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	opRead            = kmsg.ACLOperationRead
	opWrite           = kmsg.ACLOperationWrite
	opCreate          = kmsg.ACLOperationCreate
	opDelete          = kmsg.ACLOperationDelete
	opAlter           = kmsg.ACLOperationAlter
	opDescribe        = kmsg.ACLOperationDescribe
	opDescribeConfigs = kmsg.ACLOperationDescribeConfigs
)

// operationNames are as kafka-acls takes them.
var operationNames = map[kmsg.ACLOperation]string{
	opRead: "Read", opWrite: "Write", opCreate: "Create", opDelete: "Delete",
	opAlter: "Alter", opDescribe: "Describe", opDescribeConfigs: "DescribeConfigs",
}

// A Right is what ACLs must allow on one resource, or on all with a prefix.
type Right struct {
	Resource kmsg.ACLResourceType
	Name     string
	Prefixed bool
	// Optional is set if a worker runs without it, though not to this Purpose.
	Optional bool
	Purpose  string // such as "purge finished records"

	operations []kmsg.ACLOperation
}

// OperationNames returns the operations as kafka-acls takes them.
func (r Right) OperationNames() []string {
	var names []string
	for _, op := range r.operations {
		names = append(names, operationNames[op])
	}
	return names
}

func (r Right) covers(resource kmsg.ACLResourceType, name string) bool {
	return r.Resource == resource && (r.Name == name || r.Prefixed && strings.HasPrefix(name, r.Name))
}

// WorkerRights returns the least that a worker needs once the side topics
// exist. outputs are the topics to which its handler writes.
func (p Plan) WorkerRights(outputs ...string) []Right {
	rights := grant(onTopics(p.Names.Source), "consume", opRead)
	if p.Names.Group != "" {
		rights = slices.Concat(rights,
			grant(onGroup(p.Names.Group), "join and commit", opRead),
			optional(grant(onGroup(p.Names.NotesGroup()), "tell status of halts and outages", opRead)))
	}
	if len(p.Topics())+len(outputs) > 0 {
		ids := Right{Resource: kmsg.ACLResourceTypeTransactionalId, Name: p.Names.TransactionalPrefix(), Prefixed: true}
		rights = append(rights, grant([]Right{ids}, "make checkpoints", opWrite)...)
	}
	control, dlq := p.letterTopics()
	return slices.Concat(rights,
		grant(p.waitTopics(), "keep records that wait", opRead, opWrite, opDescribeConfigs),
		grant(control, "take commands", opRead, opDescribeConfigs),
		grant(dlq, "write dead letters", opWrite, opDescribeConfigs),
		optional(grant(append(p.waitTopics(), control...), "purge finished records", opDelete)),
		grant(onTopics(outputs...), "write output", opWrite),
		optional(grant(onTopics(outputs...), "learn the limits of output", opDescribeConfigs)))
}

// OperatorRights returns the least that the methods of [Route] need.
func (p Plan) OperatorRights() []Right {
	if p.Names.Group == "" {
		return nil
	}
	control, dlq := p.letterTopics()
	rights := slices.Concat(
		grant(onTopics(p.Names.Source), "find a key's records, and seek", opRead),
		grant(onGroup(p.Names.Group), "see members and commits, and seek", opRead),
		grant(onGroup(p.Names.NotesGroup()), "see halts and outages", opDescribe),
		grant(p.waitTopics(), "see records that wait", opRead),
		grant(control, "give commands", opRead, opWrite),
		grant(dlq, "see and resolve dead letters", opRead, opWrite))
	if p.DLQ {
		id := Right{Resource: kmsg.ACLResourceTypeTransactionalId, Name: receiptWriterID(p.Names)}
		rights = append(rights, grant([]Right{id}, "replay and skip", opWrite)...)
	}
	return rights
}

// CreatorRights returns the least that [SideTopics] and [CreateTopics] need. A worker
// that has them too makes and grows its own side topics.
func (p Plan) CreatorRights() []Right {
	if len(p.Topics()) == 0 {
		return nil
	}
	control, dlq := p.letterTopics()
	return slices.Concat(
		grant(onTopics(p.Names.Source), "copy its layout", opDescribe, opDescribeConfigs),
		grant(onGroup(p.Names.Group), "see whether the route has run", opDescribe),
		grant(slices.Concat(p.waitTopics(), control, dlq), "create, grow and check", opCreate, opAlter, opDescribeConfigs))
}

// waitTopics returns the tiers, the timer topics and the hold topic. A family is
// one prefix where the template allows, so that its rights outlast a change of
// the retry schedule.
func (p Plan) waitTopics() []Right {
	if template := p.Names.Template; template != "" && !strings.HasSuffix(template, "{kind}") {
		p.DLQ = false
		return onTopics(p.Topics()...)
	}
	var resources []Right
	family := func(noDelay string) {
		resources = append(resources, Right{Resource: kmsg.ACLResourceTypeTopic, Name: strings.TrimSuffix(noDelay, "0s"), Prefixed: true})
	}
	if len(p.Tiers) > 0 {
		family(p.Names.Tier(0))
	}
	if p.Timers {
		family(p.Names.Timer(0))
	}
	if p.Hold {
		resources = append(resources, onTopics(p.Names.Hold())...)
	}
	return resources
}

func (p Plan) letterTopics() (control, dlq []Right) {
	if !p.DLQ {
		return nil, nil
	}
	return onTopics(p.Names.Control()), onTopics(p.Names.DLQ())
}

// lacking returns those of rights that cover a resource, cut down to the
// operations that are not in the set granted.
func lacking(rights []Right, resource kmsg.ACLResourceType, name string, granted int32) []Right {
	var lacks []Right
	for _, r := range rights {
		r.operations = slices.DeleteFunc(slices.Clone(r.operations), func(op kmsg.ACLOperation) bool { return permits(granted, op) })
		if r.covers(resource, name) && len(r.operations) > 0 {
			lacks = append(lacks, r)
		}
	}
	return lacks
}

// required names the operations of the rights that are not optional.
func required(rights []Right) string {
	var names []string
	for _, r := range rights {
		if !r.Optional {
			names = append(names, r.OperationNames()...)
		}
	}
	return strings.Join(names, ", ")
}

func onTopics(names ...string) []Right {
	var resources []Right
	for _, name := range names {
		resources = append(resources, Right{Resource: kmsg.ACLResourceTypeTopic, Name: name})
	}
	return resources
}

func onGroup(name string) []Right { return []Right{{Resource: kmsg.ACLResourceTypeGroup, Name: name}} }

func grant(resources []Right, purpose string, operations ...kmsg.ACLOperation) []Right {
	rights := slices.Clone(resources)
	for i := range rights {
		rights[i].Purpose, rights[i].operations = purpose, operations
	}
	return rights
}

func optional(rights []Right) []Right {
	for i := range rights {
		rights[i].Optional = true
	}
	return rights
}

func allows(t kmsg.MetadataResponseTopic, op kmsg.ACLOperation) bool {
	return permits(authorized(t.AuthorizedOperations), op)
}

func permits(operations int32, op kmsg.ACLOperation) bool {
	return operations&(1<<op|1<<kmsg.ACLOperationAll) != 0
}

// authorized returns the set of operations that a broker reported. One that
// does not say is taken to allow all.
func authorized(reported int32) int32 {
	if reported <= 0 {
		return 1 << kmsg.ACLOperationAll
	}
	return reported
}
