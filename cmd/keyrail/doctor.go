package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

type doctorOptions struct {
	routeOptions
	json, commands bool
	principals     [len(roles)]string
}

// A checkup is all that doctor has to say, in the form of its JSON.
type checkup struct {
	OK       bool       `json:"ok"` // a worker could run
	Findings []finding  `json:"findings"`
	Topics   []topicRow `json:"topics"`
	ACLs     []aclRow   `json:"acls"`
}

type finding struct {
	Verdict admin.Verdict `json:"verdict"`
	Subject string        `json:"subject"`
	Text    string        `json:"text"`
}

func newDoctorCommand() *cobra.Command {
	var o doctorOptions
	cmd := &cobra.Command{
		Use:   "doctor --brokers HOST:PORT --group G --topic T",
		Short: "Check that a worker could run, and list the topics and ACLs to ask for",
		Long: `Doctor checks the connection, the rights, transactions and each topic's settings.
Give it the worker's own flags or configuration file, and the worker's login.
It changes nothing and is safe beside live workers. It exits 1 if a worker could
not run, and lists the topics and ACLs even then.`,
		Example: "  keyrail doctor --brokers localhost:9092 --group billing --topic orders\n" +
			"  keyrail doctor --config keyrail.yaml --commands > grant.sh",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	f := cmd.Flags()
	f.BoolVar(&o.json, "json", false, "print JSON, for scripts")
	f.BoolVar(&o.commands, "commands", false, "print a shell script of kafka-topics.sh and kafka-acls.sh commands")
	for i, r := range roles {
		f.StringVar(&o.principals[i], r.name+"-principal", "", "`User:NAME` "+r.who+", for --commands")
	}
	o.addFlags(cmd)
	return cmd
}

func (o *doctorOptions) run(ctx context.Context, stdout, stderr io.Writer) error {
	if o.json && o.commands {
		return errors.New("--json and --commands are both given: use one")
	}
	for i, principal := range o.principals {
		if kind, name, _ := strings.Cut(principal, ":"); principal != "" && (kind == "" || name == "") {
			return fmt.Errorf("--%s-principal is %q: use User:NAME", roles[i].name, principal)
		}
	}
	cfg, err := o.workerConfig()
	if err != nil {
		return err
	}
	plans, err := o.plans()
	if err != nil {
		return err
	}
	var routes []routeNeeds
	for i, plan := range plans {
		routes = append(routes, routeNeeds{plan, cfg.Routes[i].Outputs})
	}

	stop := show.Progress(stderr, func() string { return "still checking" })
	c, err := o.examine(ctx, routes)
	stop()
	if ctx.Err() != nil {
		err = errInterrupted
	}
	if err != nil {
		return failed(err)
	}
	c.ACLs = listACLs(routes)
	problems := slices.DeleteFunc(slices.Clone(c.Findings), func(f finding) bool { return f.Verdict != admin.Problem })
	c.OK = len(problems) == 0
	if err := o.print(c, stdout, stderr); err != nil || c.OK {
		return failed(err)
	}
	return failed(fmt.Errorf("a worker could not run; problem 1 of %d: %s: %s", len(problems), problems[0].Subject, problems[0].Text))
}

func (o *doctorOptions) examine(ctx context.Context, routes []routeNeeds) (checkup, error) {
	c := checkup{Topics: []topicRow{}}
	client, err := o.connect(ctx)
	if err != nil {
		c.add(admin.Problem, "connection", err.Error())
	} else {
		defer client.Close()
		c.add(admin.Fine, "connection", o.summary())
		o.examineBrokers(ctx, client, &c)
	}
	// With a broker out of reach, each further check could only time out.
	reached := !slices.ContainsFunc(c.Findings, func(f finding) bool { return f.Verdict == admin.Problem })
	for _, r := range routes {
		if !reached {
			for _, spec := range r.plan.Specs() {
				c.Topics = append(c.Topics, newTopicRow(r.plan, admin.SideTopic{TopicSpec: spec, State: admin.TopicUnknown}))
			}
			continue
		}
		diagnosis, err := admin.Diagnose(ctx, client, r.plan, r.outputs...)
		if err != nil {
			return c, err
		}
		for _, f := range diagnosis.Findings {
			c.add(f.Verdict, f.Subject, f.Text)
		}
		for _, side := range diagnosis.Topics {
			c.Topics = append(c.Topics, newTopicRow(r.plan, side))
		}
	}
	return c, nil
}

// examineBrokers tries each broker at the address that it advertises, which need
// not be one of --brokers.
func (o *doctorOptions) examineBrokers(ctx context.Context, client *kgo.Client, c *checkup) {
	cluster, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err != nil {
		c.add(admin.Problem, "brokers", o.unreachable("the addresses that the brokers advertise", err).Error())
		return
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	errs := make([]error, len(cluster.Brokers))
	var tries sync.WaitGroup
	for i, b := range cluster.Brokers {
		tries.Go(func() { _, errs[i] = client.Broker(int(b.NodeID)).Request(ctx, kmsg.NewPtrApiVersionsRequest()) })
	}
	tries.Wait()
	for i, b := range cluster.Brokers {
		subject, addr := fmt.Sprint("broker ", b.NodeID), net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		if errs[i] != nil {
			c.add(admin.Problem, subject, o.unreachable(addr+", from its advertised.listeners", errs[i]).Error())
		} else {
			c.add(admin.Fine, subject, "answers at "+addr)
		}
	}
}

// add passes over a finding that another route has made.
func (c *checkup) add(verdict admin.Verdict, subject, text string) {
	if f := (finding{verdict, subject, text}); !slices.Contains(c.Findings, f) {
		c.Findings = append(c.Findings, f)
	}
}

func (o *doctorOptions) print(c checkup, stdout, stderr io.Writer) error {
	if o.json {
		return show.JSON(stdout, c)
	}
	findings := show.Table{{"VERDICT", "SUBJECT", "FINDING"}}
	for _, f := range c.Findings {
		findings.Add(string(f.Verdict), f.Subject, f.Text)
	}
	if o.commands {
		script, err := o.script(c)
		if err != nil {
			return err
		}
		_, err = io.WriteString(stdout, script)
		return errors.Join(err, findings.Print(stderr))
	}
	return show.Tables(stdout, slices.Concat([]show.Table{findings}, topicTables(c.Topics), []show.Table{aclTable(c.ACLs)}))
}
