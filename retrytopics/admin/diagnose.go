package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// A Verdict is what a [Finding] means for a worker.
type Verdict string

// The verdicts.
const (
	Fine    Verdict = "ok"
	Warning Verdict = "warning" // a worker runs, with a loss that the finding names
	Problem Verdict = "problem" // a worker could not run
)

// A Finding is the result of one check.
type Finding struct {
	Verdict Verdict
	Subject string // such as "topic orders"
	Text    string // the cause and the cure, unless all is fine
}

// A Diagnosis is all that was found for one route.
type Diagnosis struct {
	Findings []Finding
	Topics   []SideTopic
}

// Diagnose checks whether a worker with cl's login could run the plan's route,
// and goes on past any fault. outputs are the topics to which its handler writes.
//
// It joins no group, starts no transaction and writes nothing, so it is safe
// beside live workers. cl must have only options for connecting.
func Diagnose(ctx context.Context, cl *kgo.Client, plan Plan, outputs ...string) (Diagnosis, error) {
	// Later versions do not tell the rights to a group that has yet to exist.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.DescribeGroups.Int16(), 5)
	cl, err := kgo.NewClient(append(cl.Opts(), kgo.MaxVersions(versions))...)
	if err != nil {
		return Diagnosis{}, err
	}
	defer cl.Close()

	d := doctor{preparer: newPreparer(cl, plan), rights: plan.WorkerRights(outputs...)}
	d.source = d.examineTopic(ctx, plan.Names.Source)
	for _, r := range d.rights {
		switch r.Resource {
		case kmsg.ACLResourceTypeGroup:
			d.examineGroup(ctx, r)
		case kmsg.ACLResourceTypeTransactionalId:
			d.examineTransactions(ctx, r.Name)
		}
	}
	var sides []SideTopic
	for _, name := range plan.Topics() {
		sides = append(sides, d.examineSide(ctx, name))
	}
	for _, name := range outputs {
		d.examineTopic(ctx, name)
	}
	return Diagnosis{Findings: d.findings, Topics: sides}, ctx.Err()
}

type doctor struct {
	*preparer
	rights   []Right
	findings []Finding
}

// A chart gathers the findings on one subject.
type chart struct {
	subject  string
	findings []Finding
}

func (c *chart) add(verdict Verdict, format string, args ...any) {
	c.findings = append(c.findings, Finding{verdict, c.subject, fmt.Sprintf(format, args...)})
}

// fail adds err, if there is one, as a problem.
func (c *chart) fail(err error) {
	if err != nil {
		c.add(Problem, "%v", err)
	}
}

// file keeps a chart's findings or, if it has none, says that all is fine.
func (d *doctor) file(c *chart, fine string) {
	if len(c.findings) == 0 {
		c.add(Fine, "%s", fine)
	}
	d.findings = append(d.findings, c.findings...)
}

// examineRights compares the worker's rights to a resource with what the broker reported.
func (d *doctor) examineRights(c *chart, resource kmsg.ACLResourceType, name string, reported int32, refused bool) {
	granted := authorized(reported)
	if refused {
		granted = 0
	} else if reported <= 0 {
		c.add(Warning, "the broker does not tell the rights to it: compare them with the list")
	}
	for _, r := range lacking(d.rights, resource, name, granted) {
		verdict := Problem
		if r.Optional {
			verdict = Warning
		}
		c.add(verdict, "no right to %s: grant %s", r.Purpose, strings.Join(r.OperationNames(), ", "))
	}
}

// examineTopic checks a topic that is not keyrail's to make.
func (d *doctor) examineTopic(ctx context.Context, name string) kmsg.MetadataResponseTopic {
	c := &chart{subject: "topic " + name}
	t, err := d.await(ctx, name, 1, time.Second)
	switch refused := errors.Is(err, kerr.TopicAuthorizationFailed); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		c.add(Problem, "it does not exist: create it, or check its name")
	case err == nil || refused:
		d.examineRights(c, kmsg.ACLResourceTypeTopic, name, t.AuthorizedOperations, refused)
	default:
		c.fail(err)
	}
	d.file(c, fmt.Sprintf("partitions: %d", len(t.Partitions)))
	return t
}

func (d *doctor) examineGroup(ctx context.Context, right Right) {
	c := &chart{subject: "group " + right.Name}
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups, req.IncludeAuthorizedOperations = []string{right.Name}, true
	var reported int32
	err := persist(ctx, propagation, func() error {
		resp, err := req.RequestWith(ctx, d.cl)
		if err != nil {
			return err
		}
		for _, g := range resp.Groups {
			reported, err = g.AuthorizedOperations, kerr.ErrorForCode(g.ErrorCode)
		}
		return err
	})
	if refused := errors.Is(err, kerr.GroupAuthorizationFailed); err == nil || refused {
		d.examineRights(c, kmsg.ACLResourceTypeGroup, right.Name, reported, refused)
	} else {
		c.add(Problem, "its coordinator does not answer; check that the cluster has enough brokers for its offsets.topic.replication.factor: %v", err)
	}
	if err == nil && right.Name == d.Names.Group {
		c.fail(d.findCommits(ctx, opRead))
		c.fail(d.checkNameClash(ctx))
	}
	d.file(c, "may "+right.Purpose)
}

// examineTransactions asks to abort a transaction of an id that nobody has. The
// coordinator checks the right first, and then says that it knows no such id.
func (d *doctor) examineTransactions(ctx context.Context, prefix string) {
	c := &chart{subject: "transactions " + prefix + "*"}
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID = prefix+rand.Text(), math.MaxInt64
	err := persist(ctx, propagation, func() error {
		resp, err := req.RequestWith(ctx, d.cl)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	switch {
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		d.examineRights(c, kmsg.ACLResourceTypeTransactionalId, prefix, 0, true)
	case err != nil && !errors.Is(err, kerr.InvalidProducerIDMapping):
		c.add(Problem, "they do not work; check that the cluster has them, and enough brokers for its transaction.state.log.replication.factor: %v", err)
	}
	d.file(c, "the coordinator answers")
}

func (d *doctor) examineSide(ctx context.Context, name string) SideTopic {
	c := &chart{subject: "topic " + name}
	side := d.inspect(ctx, name)
	if side.State != TopicUnknown || side.hidden {
		d.examineRights(c, kmsg.ACLResourceTypeTopic, name, side.reported, side.hidden)
	}
	for _, fault := range side.Faults {
		c.fail(fault)
	}
	if side.State == TopicMissing && side.Partitions == 0 {
		c.add(Warning, "missing; without the source, there is no telling whether a worker could create it")
	}
	exists := slices.Contains([]TopicState{TopicExists, TopicTooSmall}, side.State)
	if exists && d.sawCommits && permits(authorized(side.reported), opRead) {
		c.fail(d.checkContents(ctx, name))
	}
	if side.settings != nil && side.Partitions > 0 {
		d.examineLimit(ctx, c, side)
	}
	d.file(c, map[TopicState]string{
		TopicExists:   "its settings keep all work",
		TopicMissing:  "missing; a worker will create it",
		TopicTooSmall: "smaller than the source; a worker will grow it",
	}[side.State])
	return side
}

// examineLimit warns of a side topic that cannot take a copy of every record of the source.
func (d *doctor) examineLimit(ctx context.Context, c *chart, side SideTopic) {
	limit, err := messageLimit(side.Name, side.settings)
	if err != nil {
		c.fail(err)
		return
	}
	source, _ := d.sourceConfigs(ctx) // inspect has told of any error
	largest, err := strconv.Atoi(source["max.message.bytes"])
	if err != nil {
		largest = defaultMessageBytes
	}
	if limit < min(largest, d.MaxRecordBytes)+messageHeadroom {
		c.add(Warning, "max.message.bytes=%d may not fit a copy of the source's largest record, which would halt its partition: set it to %s",
			limit, side.Configs["max.message.bytes"])
	}
}
