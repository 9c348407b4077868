// Package quota refuses submissions that are past their project's limits.
//
// No submission waits for another node. Each node adds what it admits to the
// month's totals, and once a second it asks the partitions for theirs, which
// tell it what the other nodes have admitted.
package quota

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched/wake"
)

const refreshInterval = time.Second

// Source returns what one partition has counted.
type Source func(ctx context.Context, partition uint16, query *record.UsageQuery) (*record.UsageDays, error)

// Limiter keeps one node's accounts of the projects that have limits.
type Limiter struct {
	table  *routing.Table
	clock  clock.Clock
	source Source
	wake   wake.Signal

	mu       sync.Mutex // It orders the replacements of accounts.
	accounts atomic.Pointer[map[ids.ID]*Account]
}

// New returns a limiter that follows the table. Call Run.
func New(table *routing.Table, now clock.Clock, source Source) *Limiter {
	l := &Limiter{table: table, clock: now, source: source, wake: wake.New()}
	l.accounts.Store(new(map[ids.ID]*Account))
	table.Watch(func(routing.Change) { l.followTable() })
	l.followTable()
	return l
}

// Account returns a project's account, or nil if it has no limits.
func (l *Limiter) Account(project ids.ID) *Account { return (*l.accounts.Load())[project] }

func (l *Limiter) followTable() {
	l.mu.Lock()
	defer l.mu.Unlock()
	accounts, added := map[ids.ID]*Account{}, false
	for _, project := range l.table.LimitedProjects() {
		account := l.Account(project.ID)
		if account == nil {
			account, added = &Account{clock: l.clock}, true
		}
		account.setLimits(project.Limits)
		accounts[project.ID] = account
	}
	l.accounts.Store(&accounts)
	if added {
		l.wake.Send()
	}
}

// Run refreshes the accounts until ctx ends. With none, it asks nothing.
func (l *Limiter) Run(ctx context.Context) {
	for ctx.Err() == nil {
		var next time.Time
		if accounts := *l.accounts.Load(); len(accounts) > 0 {
			next = time.Now().Add(refreshInterval)
			l.refresh(ctx, accounts)
		}
		clock.Wait(ctx, clock.System{}, l.wake, next)
	}
}

// refresh asks every partition for its totals. If one is slow to answer, its last totals are kept.
func (l *Limiter) refresh(ctx context.Context, accounts map[ids.ID]*Account) {
	ctx, cancel := context.WithTimeout(ctx, refreshInterval)
	defer cancel()
	month := record.MonthStart(l.clock.Now())
	query := &record.UsageQuery{FromDay: record.Day(month.UnixMilli()), BeforeDay: record.Day(month.AddDate(0, 1, 0).UnixMilli())}
	for project := range accounts {
		query.Projects = append(query.Projects, project.Bytes())
	}

	var asked sync.WaitGroup
	var answered atomic.Bool
	for number := range uint16(l.table.Partitions()) {
		asked.Go(func() {
			answer, err := l.source(ctx, number, query)
			if err != nil {
				return
			}
			answered.Store(true)
			sums := sumByProject(answer)
			for project, account := range accounts {
				account.setCounted(month, number, sums[project])
			}
		})
	}
	asked.Wait()
	if answered.Load() {
		for _, account := range accounts {
			account.chargeOtherNodes()
		}
	}
}

func sumByProject(answer *record.UsageDays) map[ids.ID]totals {
	sums := map[ids.ID]totals{}
	for _, day := range answer.Days {
		project, usage := ids.FromBytes(day.Project), day.Usage
		sums[project] = sums[project].plus(totals{submissions: int64(usage.GetEvents() + usage.GetJobs()), traffic: int64(usage.GetTrafficBytes())})
	}
	return sums
}
