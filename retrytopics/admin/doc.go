// Package admin looks after a route from outside its workers, through Kafka alone.
//
// A [Plan] says which side topics a route needs, and which rights.
//
//   - [Diagnose] checks whether a worker could run it.
//   - [SideTopics] tells how its topics stand, and [CreateTopics] makes them.
//   - [Prepare] and [CheckOutput] are what a worker does as it starts.
//
// A [Route] has the operator's commands.
//
//   - To look: [Route.Survey], [Route.Status], [Route.KeyStatus] and [Route.Letters].
//   - To pause, resume or retry now: [Route.Control]. To hand over: [Route.Drain].
//   - To replay or skip dead letters: [Route.PlanReplay] or [Route.PlanSkip], then [Route.Resolve].
//   - To move a stopped group: [Route.PlanSeek], then [Route.Seek].
package admin
