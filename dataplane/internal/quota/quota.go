// Package quota refuses submissions that are past their project's limits.
//
// No submission waits for another node. Each node adds what it admits to the
// month's totals, and once a second it asks the partitions for theirs, which
// tell it what the other nodes have admitted. It leaves out those that are idle.
package quota

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched/wake"
)

const (
	refreshInterval = time.Second
	// recheckInterval is how often a partition that seems idle is asked anyway, since this node's replica may be behind.
	recheckInterval = 15 * time.Second
)

// Source returns what one partition has counted.
type Source func(ctx context.Context, partition uint16, query *record.UsageQuery) (*record.UsageDays, error)

// Limiter keeps one node's accounts of the projects that have limits.
type Limiter struct {
	// Applied, if set before Run, returns how far this node's replica of a partition has come, or 0 if it cannot tell.
	Applied func(partition uint16) uint64

	table  *routing.Table
	clock  clock.Clock
	source Source
	wake   wake.Signal

	mu       sync.Mutex // It orders the replacements of accounts.
	accounts atomic.Pointer[map[ids.ID]*Account]

	// answers has each partition's last answer. They were for these accounts and this month. Only refresh uses them.
	answers     []answer
	answeredFor map[ids.ID]*Account
	month       time.Time
}

// answer says when a partition was asked, and how far the local replica had come before that.
type answer struct {
	askedAt time.Time
	applied uint64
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

// refresh asks every partition that may have changed for its totals. If one is slow to answer, its last totals are kept.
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
	if partitions := l.table.Partitions(); len(l.answers) != partitions || !month.Equal(l.month) || !maps.Equal(accounts, l.answeredFor) {
		l.answers, l.month, l.answeredFor = make([]answer, partitions), month, accounts
	}
	for number := range uint16(len(l.answers)) {
		next := answer{askedAt: l.clock.Now()}
		if l.Applied != nil {
			next.applied = l.Applied(number)
		}
		if last := l.answers[number]; next.applied != 0 && next.applied == last.applied && next.askedAt.Sub(last.askedAt).Abs() < recheckInterval {
			answered.Store(true)
			continue
		}
		asked.Go(func() {
			days, err := l.source(ctx, number, query)
			if err != nil {
				return
			}
			answered.Store(true)
			l.answers[number] = next
			sums := sumByProject(days)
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

func sumByProject(days *record.UsageDays) map[ids.ID]totals {
	sums := map[ids.ID]totals{}
	for _, day := range days.Days {
		project, usage := ids.FromBytes(day.Project), day.Usage
		sums[project] = sums[project].plus(totals{submissions: int64(usage.GetEvents() + usage.GetJobs()), traffic: int64(usage.GetTrafficBytes())})
	}
	return sums
}
