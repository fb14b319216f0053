package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

func setBound(bound *scan.Bound) func(string) error {
	return func(text string) error {
		if offset, err := strconv.ParseInt(text, 10, 64); err == nil && offset >= 0 {
			*bound = scan.Bound{Offset: offset}
			return nil
		}
		at, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return errors.New("use an offset, or a time with its zone such as 2030-01-31T09:00:00Z")
		}
		*bound = scan.Bound{Time: at}
		return nil
	}
}

func setMoment(moment *time.Time) func(string) error {
	return func(text string) (err error) {
		if *moment, err = time.Parse(time.RFC3339, text); err == nil {
			return nil
		}
		ago, err := parseSpan(text)
		if err != nil || ago <= 0 {
			return errors.New("use a time with its zone, such as 2030-01-31T09:00:00Z, or how long ago, such as 90m or 2d")
		}
		*moment = time.Now().Add(-ago)
		return nil
	}
}
