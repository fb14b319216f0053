//go:build integration

package main

func init() { operateOnKafka = true }
