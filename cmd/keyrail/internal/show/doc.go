// Package show writes what the commands print: tables, JSON, counts, times and
// progress. Others' text cannot steer a terminal or a shell once it has passed
// through [Text], [Bytes], [Line], [Table], [JSON] or [ShellWord].
package show
