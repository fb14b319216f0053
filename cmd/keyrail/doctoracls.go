package main

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

// routeNeeds is what one route asks of a cluster.
type routeNeeds struct {
	plan    admin.Plan
	outputs []string
}

// roles are the kinds of principal that doctor lists ACLs for.
var roles = [...]struct {
	name, who string
	rights    func(routeNeeds) []admin.Right
}{
	{"worker", "of the workers", func(r routeNeeds) []admin.Right { return r.plan.WorkerRights(r.outputs...) }},
	{"operator", "of those who run status, dlq, pause and seek", func(r routeNeeds) []admin.Right { return r.plan.OperatorRights() }},
	{"creator", "of whoever makes the side topics", func(r routeNeeds) []admin.Right { return r.plan.CreatorRights() }},
}

// resourceFlags are the options of kafka-acls for each kind of resource.
var resourceFlags = map[kmsg.ACLResourceType]string{
	kmsg.ACLResourceTypeTopic: "topic", kmsg.ACLResourceTypeGroup: "group", kmsg.ACLResourceTypeTransactionalId: "transactional-id",
}

type aclRow struct {
	Role       string   `json:"role"`
	Resource   string   `json:"resource"`
	Name       string   `json:"name"`
	Pattern    string   `json:"pattern"`
	Operations []string `json:"operations"`
	Optional   bool     `json:"optional"`
	Purpose    string   `json:"purpose"`
}

// listACLs names once what several routes need.
func listACLs(routes []routeNeeds) []aclRow {
	var rows []aclRow
	seen := map[[4]string]bool{}
	for _, role := range roles {
		for _, route := range routes {
			for _, r := range role.rights(route) {
				row := aclRow{role.name, resourceFlags[r.Resource], r.Name, "literal", r.OperationNames(), r.Optional, r.Purpose}
				if r.Prefixed {
					row.Pattern = "prefixed"
				}
				if key := [...]string{row.Role, row.Resource, row.Name, row.Purpose}; !seen[key] {
					seen[key], rows = true, append(rows, row)
				}
			}
		}
	}
	return rows
}

func aclTable(acls []aclRow) show.Table {
	t := show.Table{{"ROLE", "RESOURCE", "NAME", "PATTERN", "OPERATIONS", "TO"}}
	for _, a := range acls {
		if a.Optional {
			a.Purpose += " (optional)"
		}
		t.Add(a.Role, a.Resource, a.Name, a.Pattern, strings.Join(a.Operations, ","), a.Purpose)
	}
	return t
}

// sameGrant reports whether one run of kafka-acls can add both rows.
func sameGrant(a, b aclRow) bool {
	return a.Pattern == b.Pattern && a.Optional == b.Optional && slices.Equal(a.Operations, b.Operations)
}
