package show

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// A Table is rows to print in aligned columns. The first is usually the titles.
type Table [][]string

// Add appends a row.
func (t *Table) Add(cells ...string) { *t = append(*t, cells) }

// Print passes each cell through [Text].
func (t Table) Print(w io.Writer) error {
	var aligned bytes.Buffer
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Text(cell)
		}
		fmt.Fprintln(columns, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	columns.Flush() // a buffer cannot fail
	_, err := aligned.WriteTo(w)
	return err
}

// Tables leaves a line between tables.
func Tables(w io.Writer, tables []Table) error {
	for i, t := range tables {
		if i > 0 {
			t = append(Table{nil}, t...)
		}
		if err := t.Print(w); err != nil {
			return err
		}
	}
	return nil
}
