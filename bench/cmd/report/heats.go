package main

import (
	"slices"
	"time"

	"github.com/tenure-go/tenure/bench/internal/work"
)

// typical is the added round trip of the headline figures.
const typical = 2 * time.Millisecond

// fewRounds is the most rounds of a row whose trials take seconds.
const fewRounds = 3

// A heat that is judged by paired rounds has at least pairedRounds of them, and each is
// pairedLengths times as long as other rounds.
const (
	pairedRounds  = 9
	pairedLengths = 3
)

// pair has the clients whose rounds are paired.
var pair = []work.Client{work.Tenure, work.ZKLock}

// headline has the rows that are charted, and run on three servers too.
var headline = []work.Row{work.Acquire, work.Handoff8, work.Shared64, work.Resign}

// heat is a row under one set of conditions, which clients run in turn.
type heat struct {
	row     work.Row
	servers int
	delay   time.Duration
}

// cell is one client's part in a heat.
type cell struct {
	row     string
	servers int
	delay   time.Duration
	client  work.Client
}

func (h heat) cell(client work.Client) cell { return cell{h.row.Name, h.servers, h.delay, client} }

func (h heat) among(rows ...work.Row) bool {
	return slices.ContainsFunc(rows, func(r work.Row) bool { return r.Name == h.row.Name })
}

// paired reports whether a target judges h by paired rounds.
func (h heat) paired() bool {
	return h.among(work.Handoff8) && (h.servers == 1 && h.delay == 0 || h.servers > 1 && h.delay == typical)
}

// runs says whether a heat is worth its time.
func (h heat) runs() bool {
	switch {
	case h.servers > 1:
		return h.delay == typical && h.among(headline...)
	case h.among(work.Group100, work.Group1000), h.among(work.RecipeRows...), h.among(work.CrashRows...), h.among(work.ShardRows...):
		return h.delay == typical
	case h.row.Figure == work.Counts || h.row.Name == work.Reconnect.Name:
		return h.delay == 0
	default:
		return h.row.Figure != work.Cost || h.delay <= typical
	}
}

// roundsOf says how often a client runs a heat. Noise does not move a count, and a peer
// takes many seconds over a long line.
func (p plan) roundsOf(h heat, client work.Client) int {
	switch {
	case h.paired() && slices.Contains(pair, client):
		return max(p.rounds, pairedRounds)
	case h.row.Figure == work.Counts, h.row.Figure == work.Traffic, h.among(work.Writers2000) && client != work.Tenure:
		return 1
	case h.among(work.ShardRows...), h.among(work.Semaphore200), h.delay > typical:
		return min(p.rounds, fewRounds)
	default:
		return p.rounds
	}
}

func (p plan) lengthOf(h heat, client work.Client) time.Duration {
	if h.paired() && slices.Contains(pair, client) {
		return pairedLengths * p.length
	}
	return p.length
}

func (p plan) heats(servers int) (heats []heat) {
	for _, row := range p.rows {
		for _, delay := range p.delays {
			h := heat{row, servers, delay}
			if h.runs() && len(p.clientsOf(row)) > 0 && (h.paired() || !p.onlyPaired) {
				heats = append(heats, h)
			}
		}
	}
	return heats
}

func (p plan) clientsOf(row work.Row) []work.Client {
	return slices.DeleteFunc(slices.Clone(p.clients), func(c work.Client) bool { return !slices.Contains(row.Clients, c) })
}
